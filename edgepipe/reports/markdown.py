"""A report for a pull request."""

import re
from collections.abc import Iterator, Sequence

from edgepipe.reports.cells import TEXT_COLUMNS, filled_columns, metrics_of, plain_cells
from edgepipe.reports.headline import findings, grouped, headline
from edgepipe.reports.remarks import notes, problems
from edgepipe.reports.stored import Part, Report

_LONGEST = 500


def as_markdown(report: Report) -> str:
    blocks = [f"## {_code(report.name)}: {headline(report.documents)[1]}", _listed(list(map(_code, report.notes)))]
    blocks.append(
        _listed(
            [
                f"{_code(each.subject)} **{each.word}**: {_code(each.reason)}"
                for each in grouped(findings(report.documents))
            ]
        )
    )
    for part in report.parts:
        blocks += [f"### {_code(part.run.name)}"] * (len(report.parts) > 1)
        blocks += _blocks(part)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _blocks(part: Part) -> Iterator[str]:
    document, made = part.document, part.run.provenance.git
    rows = [plain_cells(each, metrics_of(document.variants)) for each in document.variants]
    if columns := filled_columns(rows):
        cells = [[_code(row[name]) if name == "variant" else _figure(row[name]) for name in columns] for row in rows]
        names = [_code(name) if name.endswith(" ") else name for name in columns]
        yield _table(names, cells, [name not in TEXT_COLUMNS for name in columns])
    yield _listed([f"{_code(subject)}: {_code(message)}" for subject, message, _ in problems(document)])
    if part.previous and part.changes:
        yield f"Changed since {_code(part.previous.run_id)}:"
        yield _table(
            ["what", "before", "after"],
            [list(map(_code, (each.what, each.before, each.after))) for each in part.changes],
            [False] * 3,
        )
    yield _listed(list(map(_code, notes(document))))
    yield f"Run {_code(document.run_id)}" + (f", commit {_code(str(made))}." if made else ".")


def _code(text: str | None) -> str:
    """In a code span, nothing is a link, a tag or a mention."""
    line = re.sub(r"[\s\x00-\x1f\x7f]+", " ", text or "").replace("`", "'").strip()
    return f"`{line[:_LONGEST]}{'…' * (len(line) > _LONGEST)}`" if line else "-"


def _figure(text: str | None) -> str:
    return (text or "-").replace("<", "&lt;")


def _listed(items: list[str]) -> str:
    return "\n".join(f"- {each}" for each in items)


def _table(header: list[str], rows: list[list[str]], right: Sequence[bool]) -> str:
    rule = ["---:" if each else "---" for each in right]
    return "\n".join(f"| {' | '.join(map(_cell, row))} |" for row in (header, rule, *rows))


def _cell(text: str) -> str:
    return re.sub(r"\\*\|", r"\\|", text)  # a backslash of its own would undo the escape
