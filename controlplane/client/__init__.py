"""The commands that call the API: over HTTP if they have a server's address, and in their own process if not."""
