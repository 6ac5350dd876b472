"""The Django project, and what its apps stand on."""
