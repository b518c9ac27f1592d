"""--only."""

import fnmatch


def matches(variant_id: str, pattern: str) -> bool:
    """A pattern also matches the longer ids that start with it, such as …/int8/t4."""
    return fnmatch.fnmatchcase(variant_id, pattern) or fnmatch.fnmatchcase(variant_id, f"{pattern}/*")
