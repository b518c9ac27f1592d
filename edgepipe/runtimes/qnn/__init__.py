"""Qualcomm's QNN, through ONNX Runtime. Its libraries are proprietary, and come from the optional wheel alone."""
