"""Running a model on a device: a trial, the answers for every sample, and timings."""
