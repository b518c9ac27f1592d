"""Alibaba's MNN. Never import MNN.tools: it installs a package and sends usage logs."""
