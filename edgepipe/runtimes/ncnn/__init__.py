"""Tencent's ncnn. Never import pnnx, its converter: that needs PyTorch, and the program in its wheel does not."""
