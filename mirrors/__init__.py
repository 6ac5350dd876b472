"""Mirroring objects across namespaces and clusters."""
