"""A report as JUnit XML, with a test case for each variant."""

import re
import xml.etree.ElementTree as ET
from collections.abc import Iterator

from edgepipe.reports.cells import metrics_of, plain_cells
from edgepipe.reports.stored import Report
from edgepipe.results.document import Document, Status, VariantResult, Verdict

_Case = tuple[str, str | None, str, str]  # name, kind of fault, its message, and figures
_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}
_FAULTS = {Status.FAILED: "error", Status.GATE_FAILED: "failure"}


def as_junit(report: Report) -> str:
    root = ET.Element("testsuites", name=report.name)
    for run in report.documents:
        suite = ET.SubElement(root, "testsuite", name=run.name, timestamp=run.started[:19], time=str(run.seconds))
        for name, fault, message, figures in _cases(run):
            case = ET.SubElement(suite, "testcase", classname=run.name, name=name)
            if fault:
                ET.SubElement(case, fault, message=message.partition("\n")[0]).text = message
            if figures:
                ET.SubElement(case, "system-out").text = figures
    if report.notes:
        ET.SubElement(root[0], "system-err").text = "\n".join(report.notes)
    for element in (root, *root):
        counts = {key: len(element.findall(f".//{tag}")) for key, tag in ({"tests": "testcase"} | _COUNTS).items()}
        element.attrib |= {key: str(count) for key, count in counts.items()}
    ET.indent(root)
    # XML has no way to write these.
    text = re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "?", ET.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'


def _cases(run: Document) -> Iterator[_Case]:
    for variant in run.variants:
        cells = plain_cells(variant, metrics_of(run.variants))
        figures = "\n".join(f"{name.strip()}: {value}" for name, value in cells.items() if value)
        yield variant.id, *_fault(variant), figures
    yield from ((each, "skipped", "it has vanished since the run before", "") for each in run.vanished)
    reported = {each.error for each in run.variants}
    yield from ((each.task, "error", each.message, "") for each in run.failures if each.message not in reported)


def _fault(variant: VariantResult) -> tuple[str | None, str]:
    if variant.status in _FAULTS:
        return _FAULTS[variant.status], variant.error or ""
    if variant.regression and variant.regression.verdict is Verdict.REGRESSED:
        return "failure", f"regressed: {variant.regression.reason}"
    return None if variant.status is Status.OK else "skipped", f"{variant.status}: {variant.error or ''}"
