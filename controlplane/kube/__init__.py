"""Kubernetes without Django."""
