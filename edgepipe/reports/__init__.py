"""A run as a page, a table or a test report."""
