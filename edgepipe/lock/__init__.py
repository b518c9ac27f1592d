"""The lock file beside a manifest, and its sections."""

import re

INPUTS, PACKAGES, REVISIONS, SDKS, TOOLS = SECTIONS = ("inputs", "packages", "revisions", "sdks", "tools")
BESIDE = "beside the model: "  # starts the name of an input that the model's own file names
COMMIT = re.compile("[0-9a-f]{40}")
