"""edgepipe beside its peers."""
