"""A stand-alone project for one variant."""
