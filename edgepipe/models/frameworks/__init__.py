"""Models that only their own framework can read. It runs in an environment of its own."""
