"""A manifest to a graph of tasks."""
