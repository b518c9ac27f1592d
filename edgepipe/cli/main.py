"""The `edgepipe` command. Each subcommand imports what it needs when it runs, so that all of them start quickly."""

import atexit
import errno
import gc
from typing import Any

import click

from edgepipe import __version__
from edgepipe.cli import (
    cache,
    cluster,
    devices,
    diagnosis,
    exporting,
    history,
    models,
    predicting,
    profiling,
    running,
    scheduling,
    tuning,
)
from edgepipe.cli.output import fail
from edgepipe.errors import EdgepipeError, ExitCode


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        # Nearly all that a command makes lives until it ends, so looking for garbage is a fifth of a cached run.
        gc.set_threshold(1_000_000)
        atexit.register(gc.freeze)
        try:
            return super().invoke(ctx)
        except EdgepipeError as error:
            fail(ctx, str(error), error.exit_code)
        except KeyboardInterrupt:
            fail(ctx, "Interrupted. Finished work is kept in the cache.", ExitCode.INTERRUPTED)
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise
            fail(ctx, ": ".join(map(str, filter(None, (error.filename, error.strerror or error)))), ExitCode.FAILED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, message="%(prog)s %(version)s")
def main() -> None:
    """From a trained model to checked, measured results on edge runtimes.

    \b
    To try it:
      edgepipe init --example inception_v3
      edgepipe run manifests/inception_v3.yaml
    """


for module in (
    *(running, models, devices, predicting, diagnosis, profiling, tuning),
    *(history, scheduling, exporting, cache, cluster),
):
    for command in module.COMMANDS:
        main.add_command(command)
