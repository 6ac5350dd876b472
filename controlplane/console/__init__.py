"""What people touch: commands, documents, access, the API and the admin."""
