"""Statistics, gates, and the results document."""
