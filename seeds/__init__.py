"""Importing clusters, and rolling controllers out to them."""
