"""edgepipe calls a metric once for the float model, and once for each variant."""

from typing import Any


def mean_absolute_error(outputs: list[dict[str, Any]], labels: list[str], transforms: list[dict[str, Any]]) -> float:
    """In percent by volume."""
    errors = [abs(output["alcohol"].item() - float(label)) for output, label in zip(outputs, labels, strict=True)]
    return float(sum(errors) / len(errors))
