"""A worker process: reads jobs as lines of JSON, and answers in the same way."""

import gc
import json
import os
import sys
from pathlib import Path
from typing import TextIO

from edgepipe.engine.children import MARKER, Children
from edgepipe.engine.context import Context, call, log_in
from edgepipe.engine.result import Made
from edgepipe.engine.task import Json
from edgepipe.engine.tree import Tree
from edgepipe.errors import EdgepipeError


def _serve(request: Json, replies: TextIO) -> None:
    def reply(message: Json) -> None:
        replies.write(json.dumps(message) + "\n")
        replies.flush()

    folder = Path(request["folder"])
    os.chdir(folder)
    with open(log_in(folder), "ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    context = Context(
        params=request["params"],
        values=request["values"],
        inputs={name: Tree.from_json(tree) for name, tree in request["inputs"].items()},
        locate=lambda blob: Path(request["paths"][blob.digest]),
        folder=folder,
        cores=request["cores"],
        device=request["device"],
        children=Children(os.environ[MARKER]),
        progress=lambda note: reply({"progress": note}),
    )
    try:
        made: Made = call(request["function"], context)
        answer = {"outputs": {name: str(path) for name, path in made.outputs.items()}, "value": made.value}
    except EdgepipeError as error:
        answer = {"error": str(error), "type": type(error).__name__}
    sys.stdout.flush()
    gc.collect()  # before the answer, so that it cannot run beside a timing
    reply(answer)


def main() -> None:
    # Libraries and users' code print and read as they like, so the pipes move out of their way.
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for line in requests:
        _serve(json.loads(line), replies)


if __name__ == "__main__":
    main()
