"""Where a variant loses its accuracy."""
