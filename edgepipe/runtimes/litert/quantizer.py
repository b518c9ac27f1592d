"""A program for the environment of LiteRT's quantizer: FLOAT SAMPLES TARGET THREADS."""

import sys

from litert_quantizer import quantizer, recipe

from edgepipe.runner.tensors import map_samples

if __name__ == "__main__":
    source, samples, target, threads = sys.argv[1:]
    tool = quantizer.Quantizer(source, recipe.static_wi8_ai8())
    ranges = tool.calibrate({"serving_default": map_samples(samples)}, num_threads=int(threads))
    tool.quantize(ranges).export_model(target)
