"""MNN's converter or quantizer as a program. The wheel's own commands send usage logs; its extension does not."""

import sys

QUANTIZE = "quantize"

if __name__ == "__main__":
    import _tools

    if sys.argv[1] == QUANTIZE:
        _tools.mnnquant(sys.argv[1:])
    else:
        _tools.mnnconvert(["mnnconvert", *sys.argv[1:]])
