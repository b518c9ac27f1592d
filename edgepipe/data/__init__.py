"""Data sets to tensors."""
