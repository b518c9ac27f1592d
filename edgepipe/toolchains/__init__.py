"""Builds the runner for a device."""
