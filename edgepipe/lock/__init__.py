"""The lock file beside a manifest."""
