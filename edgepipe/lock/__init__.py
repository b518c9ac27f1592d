"""The lock file beside a manifest, and its sections."""

import re

INPUTS, PACKAGES, REVISIONS, SDKS, TOOLS = SECTIONS = ("inputs", "packages", "revisions", "sdks", "tools")
COMMIT = re.compile("[0-9a-f]{40}")
