"""Source models to one canonical ONNX."""
