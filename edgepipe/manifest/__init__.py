"""YAML files to validated models."""
