"""Qualcomm's SNPE, through the tools of the user's own SDK."""
