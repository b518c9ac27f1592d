"""A run that nobody watches."""

import contextlib
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import requests
import tenacity

from edgepipe import api
from edgepipe.engine.cache import Cache
from edgepipe.engine.locks import hold
from edgepipe.engine.task import Json
from edgepipe.engine.upkeep import prune
from edgepipe.errors import EdgepipeError, ExitCode, InputError, TaskError
from edgepipe.manifest.layers import overridden, read_with_parents
from edgepipe.manifest.nodes import Mark, Origin, Text, follow, text
from edgepipe.manifest.pipeline import load_suite
from edgepipe.manifest.variables import Variables
from edgepipe.reports.headline import findings, headline
from edgepipe.reports.remarks import problems
from edgepipe.results.document import Document, PipelineRun, Status
from edgepipe.work import writable_folder

_NO_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "SSH_ASKPASS_REQUIRE": "never", "PIP_NO_INPUT": "1", "NO_COLOR": "1"}
_LINES_POSTED = 20
_TIMEOUT_SECONDS = 20


def run_unattended(path: Path, **options: Unpack[api.Options]) -> Document | PipelineRun:
    os.environ.update(_NO_PROMPTS)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    request = api.request_for(path, options)
    # Read by itself, since a manifest that no longer loads is news for the webhook too.
    webhook = _webhook_in(path, request.settings)
    try:
        suite = load_suite(path, request.settings)
        first = suite.experiments[0]
        for unset in first.variables.unset_under(("schedule",)):
            raise InputError(str(unset))
        webhook = first.manifest.schedule.webhook

        def overlap() -> None:
            raise TaskError(f"the last unattended run of {path} is still going, so this one was not started")

        with hold(writable_folder(request.out / suite.name) / ".unattended", waiting=overlap):
            result = api.run(path, **options)
    except Exception as error:
        status = error.exit_code if isinstance(error, EdgepipeError) else ExitCode.FAILED
        # Which variables it read is not known, so none is shown.
        variables = Variables()
        variables.expand(text("".join(f"${{{name}}}" for name in os.environ), Mark(Origin("", path), 1, 1)), ("",))
        message = f"{path.stem} did not run: {variables.redact(str(error))}"
        _post(webhook, {"text": message, "name": path.stem, "run_id": None, "exit_status": int(status), "findings": []})
        raise
    _post(webhook, _summary(result))
    prune(Cache(), first.manifest.schedule.max_cache)
    return result


def _webhook_in(path: Path, settings: Sequence[str]) -> str | None:
    variables = Variables()
    with contextlib.suppress(InputError):
        root, _ = overridden(path, read_with_parents(path, variables, []), (), settings, [])
        for keys in (("schedule", "webhook"), ("set", "schedule", "webhook"), ("set", "schedule.webhook")):
            if len(trail := follow(root, keys)) == len(keys) and isinstance(found := trail[-1][2], Text):
                return variables.expand(found, keys)
    return None


def _summary(result: Document | PipelineRun) -> Json:
    runs = result.runs if isinstance(result, PipelineRun) else [result]
    found = findings(runs)
    lines = [f"{each.subject} {each.word}: {each.reason}" for each in found]
    lines += [
        f"{heading}: {message.splitlines()[0]}"
        for run in runs
        for heading, message, status in problems(run)
        if status in (Status.FAILED, Status.GATE_FAILED)
    ]
    return {
        "text": "\n".join([f"{result.name}: {headline(runs)[1]}", *lines[:_LINES_POSTED]]),
        "name": result.name,
        "run_id": result.run_id,
        "exit_status": result.exit_status,
        "findings": [{"variant": each.subject, "verdict": each.word, "reason": each.reason} for each in found],
    }


def _post(webhook: str | None, summary: Json) -> None:
    """Never fails the run. Messages from requests hold the address, which is a secret."""
    if not webhook or "${" in webhook:
        return
    # Chat services read these as links and mentions.
    summary["text"] = (
        summary["text"].replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("@", "@\u200b")
    )

    @tenacity.retry(stop=tenacity.stop_after_attempt(3), wait=tenacity.wait_exponential(0.5), reraise=True)
    def post() -> None:
        response = requests.post(webhook, json=summary, timeout=_TIMEOUT_SECONDS, allow_redirects=False)
        if response.status_code >= 300:
            raise requests.HTTPError(response=response)

    try:
        post()
    except requests.RequestException as error:
        reason = type(error).__name__ if error.response is None else f"it answered {error.response.status_code}"
        logging.getLogger(__name__).warning("the summary did not reach schedule.webhook (%s)", reason)
