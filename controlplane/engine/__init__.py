"""The row as queue: what runs reconcilers, and the watches that tell it when."""
