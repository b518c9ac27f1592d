"""Stored runs: trends, differences and regression verdicts."""
