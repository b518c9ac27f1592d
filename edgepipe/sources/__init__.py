"""Getting files: paths, downloads, wheels and the outputs of steps."""
