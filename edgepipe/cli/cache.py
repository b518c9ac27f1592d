"""cache."""

import click

from edgepipe.cli.output import emit, json_option, say
from edgepipe.sizes import size


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def cache(ctx: click.Context) -> None:
    """Show, verify or prune the cache."""
    if ctx.invoked_subcommand is None:
        ctx.invoke(info)


@cache.command("size")
@json_option
def info() -> None:
    """Show where the cache is, and its size."""
    from edgepipe.engine.cache import Cache
    from edgepipe.engine.upkeep import usage

    store = Cache()
    used = usage(store)
    say(f"{store.root}: {used.entries} entries, {size(used.bytes)}")
    emit({"path": str(store.root), **vars(used)})


@cache.command()
@json_option
def verify() -> None:
    """Check every file, and remove the damaged ones."""
    from edgepipe.engine import upkeep
    from edgepipe.engine.cache import Cache

    checked, damaged = upkeep.verify(Cache())
    say(f"Checked {checked} files: " + (f"removed {damaged} damaged, to be built again." if damaged else "all sound."))
    emit({"checked": checked, "damaged": damaged})


def _bytes(text: str) -> int:
    from pydantic import ByteSize, TypeAdapter, ValidationError

    try:
        return int(TypeAdapter(ByteSize).validate_python(text))
    except ValidationError:
        raise ValueError("expected a size, such as 500MB or 20GB") from None


@cache.command()
@click.option("--max-size", type=_bytes, metavar="SIZE", help="Keep the most recently used, up to SIZE: 20GB.")
@click.option("--older-than", type=click.FloatRange(0), metavar="DAYS", help="Drop what was last used before that.")
@click.option("--all", "everything", is_flag=True, help="Drop everything.")
@json_option
def prune(max_size: int | None, older_than: float | None, everything: bool) -> None:
    """Free space. Without options, drop what was not used for 30 days. Spares what a live run uses."""
    from edgepipe.engine import upkeep
    from edgepipe.engine.cache import Cache

    if max_size is None and older_than is None:
        older_than = 30
    store = Cache()
    before = upkeep.usage(store)
    upkeep.prune(store, 0 if everything else max_size, None if older_than is None else older_than * 86400)
    after = upkeep.usage(store)
    freed = max(0, before.bytes - after.bytes)
    say(f"Freed {size(freed)}; {after.entries} entries and {size(after.bytes)} remain.")
    emit({"freed_bytes": freed, **vars(after)})


COMMANDS = (cache,)
