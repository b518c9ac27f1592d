"""One folder per runtime."""
