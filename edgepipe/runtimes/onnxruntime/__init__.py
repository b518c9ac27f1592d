"""Microsoft's ONNX Runtime."""
