"""history, compare, baseline and report."""

import itertools
import pkgutil
from pathlib import Path

import click

from edgepipe.cli.options import only_option, out_option
from edgepipe.cli.output import emit, json_option, printable, say, wants_json
from edgepipe.errors import InputError

_FORMATS = {
    "html": "page:as_html",
    "markdown": "markdown:as_markdown",
    "csv": "spreadsheet:as_csv",
    "junit": "junit:as_junit",
}
_RUN = (
    "A run is its id or a part of that, its folder, a git revision, a manifest (for its latest run), "
    "or latest, previous or baseline."
)


def _warn(messages: list[str]) -> None:
    for message in messages:
        click.echo(printable(message), err=True)


@click.command()
@click.argument("file", required=False)
@click.option("--last", type=click.IntRange(1), metavar="N", help="Only the last N runs.")
@only_option
@out_option
@json_option
def history(file: str | None, last: int | None, only: tuple[str], out: Path) -> None:
    """Show how each variant has fared over the stored runs."""
    from edgepipe.cli.history_summary import history_summary
    from edgepipe.history.finding import Finder
    from edgepipe.history.trends import trace

    finder, found = Finder(out), []
    for shelf in finder.shelves_of(file):
        proper = (each for each in shelf.newest_first() if not each.provenance.overrides)
        if runs := list(itertools.islice(proper, last))[::-1]:
            found.append(trace(shelf.folder.name, runs, only))
    _warn(finder.notes)
    if not found:
        raise InputError(f"{out} has no runs of {file or 'anything'}, trials with --set aside; run it, or check --out")
    if only and not any(each.series for each in found):
        raise InputError(f"--only {only[0]} matches no variant of these runs; try '*/int8'")
    say("\n\n".join(map(history_summary, found)))
    emit({"experiments": found, "notes": finder.notes})


@click.command(epilog=_RUN)
@click.argument("first", metavar="A")
@click.argument("second", metavar="[B]", default="latest")
@only_option
@out_option
@json_option
def compare(first: str, second: str, only: tuple[str], out: Path) -> None:
    """Show what changed between two runs, in the inputs and in the numbers."""
    from edgepipe.cli.history_summary import difference_summary
    from edgepipe.history.comparison import compare_runs
    from edgepipe.history.finding import Finder

    found = compare_runs(Finder(out), first, second, only)
    _warn(found.notes)
    say("\n\n".join(map(difference_summary, found.experiments)))
    emit(found)
    click.get_current_context().exit(found.exit_status)


@click.command(epilog=_RUN)
@click.argument("run")
@only_option
@out_option
@json_option
def baseline(run: str, only: tuple[str], out: Path) -> None:
    """Pin a run as the baseline, which accepts it and catches slow creep from it."""
    from edgepipe.history.baselines import pin_baselines
    from edgepipe.history.finding import Finder

    finder = Finder(out)
    pinned = pin_baselines([(each.shelf, each.run) for each in finder.find(run)], only)
    _warn(finder.notes)
    for each in pinned:
        say(printable(f"{each.name}: pinned {len(each.variants)} variants of {each.run_id}, in {each.file}"))
        _warn([f"  {name} is left out: {reason}" for name, reason in each.left_out.items()])
        if each.trial:
            _warn([f"  It was a trial, so it counts only for runs that --set {', '.join(each.trial)}."])
    emit({"baselines": pinned, "notes": finder.notes})


@click.command(epilog=_RUN)
@click.argument("run", default="latest")
@click.option("--format", "kind", type=click.Choice(list(_FORMATS)), default="html", show_default=True)
@click.option(
    "--to",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Where to write it. [default: stdout; for html, the run's folder]",
)
@out_option
@json_option
def report(run: str, kind: str, to: Path | None, out: Path) -> None:
    """Write a stored run's report."""
    from edgepipe.history.finding import Finder
    from edgepipe.reports.stored import gather
    from edgepipe.results.files import write_text

    found = gather(Finder(out), run)
    text = pkgutil.resolve_name(f"edgepipe.reports.{_FORMATS[kind]}")(found)
    _warn(found.notes)
    if to := to or (found.place if kind == "html" else None):
        to.parent.mkdir(parents=True, exist_ok=True)
        write_text(to, text)
        say(f"Report: {to}")
    elif not wants_json():
        click.echo(text.encode(errors="replace"), nl=False)
    emit({"format": kind, "path": to and str(to), "text": None if to else text, "notes": found.notes})


COMMANDS = (history, compare, baseline, report)
