"""The user's own shell commands."""
