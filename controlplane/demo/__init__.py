"""`mirrorplane demo`: real local clusters with sample content."""
