"""Caffe to ONNX, without Caffe. Forks add their own fields, so there is no one schema to read by."""
