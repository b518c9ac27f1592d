"""Tasks that run a model on a device."""
