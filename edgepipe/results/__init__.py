"""Comparison, gates, statistics and the results document."""
