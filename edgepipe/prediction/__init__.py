"""A variant's answers for the user's own inputs."""
