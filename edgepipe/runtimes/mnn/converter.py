"""MNN's converter as a program. The wheel's own `mnnconvert` command sends usage logs; its extension does not."""

import sys

if __name__ == "__main__":
    import _tools

    _tools.mnnconvert(["mnnconvert", *sys.argv[1:]])
