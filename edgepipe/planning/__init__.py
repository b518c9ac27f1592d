"""A manifest to a task graph."""
