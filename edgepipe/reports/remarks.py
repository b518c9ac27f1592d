"""What goes with a run's table."""

import collections
from collections.abc import Iterator

from edgepipe.errors import some_of
from edgepipe.results.document import Document, Status


def notes(document: Document) -> Iterator[str]:
    if accuracy := next((each.accuracy for each in document.variants if each.accuracy), None):
        data = "real samples" if accuracy.data == "real" else "seeded random inputs (name real ones as `evaluation`)"
        scores = ", ".join(f"{name} {value:.4g}" for name, value in accuracy.reference.items())
        own_scores = f" It scores {scores}." if scores else ""
        basis = "against the float model," if accuracy.outputs else "scored"
        yield f"Accuracy is {basis} on {accuracy.samples} {data}.{own_scores}"
    compared = {each.device for each in document.variants if each.speedup}
    if baselines := [name for device, name in document.speedup_baselines.items() if device in compared]:
        yield f"Speed-up is against {', '.join(baselines)}."
    if document.run_dir is None and any(each.status is Status.UNCHECKED for each in document.variants):
        yield "`build` checks no accuracy; `run` does."
    yield from document.notes


def problems(document: Document) -> Iterator[tuple[str, str, Status]]:
    """A heading, a message and how grave it is. Each message comes once, however many variants it stopped."""
    for failure in document.failures:
        log = f"\nlog: {failure.log}" if failure.log else ""
        yield f"{failure.task} failed", failure.message + log, Status.FAILED
    reported = {failure.message for failure in document.failures}
    verdicts = collections.defaultdict(list)
    for variant in document.variants:
        if variant.error and variant.error not in reported:
            verdicts[variant.status, variant.error].append(variant.id)
    for (status, message), ids in verdicts.items():
        yield f"{some_of(ids, 4)}: {status}", message, status
