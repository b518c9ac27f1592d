"""Arm NN, through its TFLite parser."""
