"""Where a variant's time goes, layer by layer."""
