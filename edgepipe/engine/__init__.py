"""Runs a graph of cached tasks. Knows nothing of models, devices or manifests."""
