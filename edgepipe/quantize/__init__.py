"""Calibration, and the int8 recipe that every runtime shares."""
