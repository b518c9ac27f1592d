"""Lines labels up with a classifier's outputs, where one of the two has a background class."""

from edgepipe.errors import InputError

_MIN_CLASSES_TO_GUESS = 3


def find_offset(labels: list[int], predicted: list[int], outputs: int, class_count: int | None) -> int:
    """What to add to each label. `predicted` is the float model's answer for each of them."""
    hits = {
        offset: sum(label + offset == answer for label, answer in zip(labels, predicted, strict=True))
        for offset in (0, 1, -1)
        if min(labels) + offset >= 0 and max(labels) + offset < outputs
    }
    if class_count and abs(outputs - class_count) > 1:
        raise InputError(f"there are {class_count} classes, but the model has {outputs} outputs")
    # The extra class comes first by custom, and sometimes last.
    expected = outputs - class_count if class_count else 0
    if expected and expected in hits:
        return 0 if hits.get(0, 0) > hits[expected] else expected
    best = max(hits, key=lambda offset: hits[offset], default=None)
    if best is not None and 0 in hits:
        decisive = hits[best] >= max(len(labels) / 4, 4 * hits[0]) and len(set(labels)) >= _MIN_CLASSES_TO_GUESS
        return best if decisive else 0
    if best is not None and hits[best] >= len(labels) / 4:
        return best
    raise InputError(f"the labels run from {min(labels)} to {max(labels)}, but the model has {outputs} outputs")
