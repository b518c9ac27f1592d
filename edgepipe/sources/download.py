"""https and Hugging Face downloads."""

import dataclasses
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import unquote, urlsplit

import requests
import tenacity

from edgepipe import __version__
from edgepipe.engine.context import HostContext
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.engine.tree import digest_of_file
from edgepipe.errors import InputError, TaskError
from edgepipe.lock import COMMIT
from edgepipe.sources.checksum import check_digest
from edgepipe.sources.source import Scheme, Source

T = TypeVar("T")

_ATTEMPTS = 4
_TIMEOUT_SECONDS = (15, 300)  # to connect, and of silence; a mirror may fetch a whole file before it answers


class _PassingError(Exception):
    """Worth another attempt."""


def download(context: HostContext) -> Made:
    source = Source.reveal(context.params["source"], context.host.vault)
    if commit := context.values.get("commit"):
        source = dataclasses.replace(source, location=f"{source.location.partition('@')[0]}@{commit}")
    target = context.folder / "download" / source.file_name
    target.parent.mkdir()

    def save(response: requests.Response) -> None:
        length = response.headers.get("content-length", "")
        total = f" of {int(length) / 1e6:.1f}" if length.isdigit() else ""
        with open(target, "wb") as file:
            for chunk in response.iter_content(1 << 20):
                file.write(chunk)
                context.progress(f"{file.tell() / 1e6:.1f}{total} MB")

    _insist(context, source, "GET", save)
    check_digest(source, digest_of_file(target))
    return Made({OUT: target})


def find_commit(context: HostContext) -> Made:
    """That a branch or a tag on Hugging Face stands for. None where a mirror does not say."""

    def read(response: requests.Response) -> str | None:
        named = [each.headers.get("x-repo-commit", "") for each in (*response.history, response)]
        return next(filter(COMMIT.fullmatch, named), None)

    return Made(value=_insist(context, Source.reveal(context.params["source"], context.host.vault), "HEAD", read))


def _insist(context: HostContext, source: Source, method: str, read: Callable[[requests.Response], T]) -> T:
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(_PassingError),
        stop=tenacity.stop_after_attempt(_ATTEMPTS),
        wait=tenacity.wait_exponential(0.5),
        before_sleep=lambda state: context.progress(f"attempt {state.attempt_number} failed; trying again"),
        reraise=True,
    )
    try:
        return retrying(lambda: _fetch(source, method, read))
    except _PassingError as error:
        raise TaskError(f"{source}: {error}, in {_ATTEMPTS} attempts. Check the network, then run again.") from None


def _address(source: Source) -> tuple[str, dict[str, str]]:
    headers = {"user-agent": f"edgepipe/{__version__}", "accept-encoding": "identity"}
    if source.scheme is not Scheme.HF:
        return source.location, headers
    import huggingface_hub

    repository, _, revision = source.location.partition("@")
    if token := huggingface_hub.get_token():
        headers["authorization"] = f"Bearer {token}"
    try:
        return huggingface_hub.hf_hub_url(repository, source.member, revision=unquote(revision) or None), headers
    except ValueError as error:
        raise InputError(f"{source}: {error}") from None


def _fetch(source: Source, method: str, read: Callable[[requests.Response], T]) -> T:
    url, headers = _address(source)
    # Messages from requests hold the URL, which may hold a secret, so they are never passed on.
    try:
        with requests.request(method, url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
            _check_response(source, response)
            return read(response)
    except requests.exceptions.SSLError as error:
        if "CERTIFICATE_VERIFY_FAILED" not in str(error):
            raise _PassingError("the secure connection broke") from None
        raise TaskError(
            f"{source}: the server's certificate is not trusted; set REQUESTS_CA_BUNDLE to your CA"
        ) from None
    except requests.Timeout:
        raise _PassingError("the server did not answer in time") from None
    except requests.ConnectionError:
        raise _PassingError("cannot reach the server") from None
    except requests.exceptions.ChunkedEncodingError:
        raise _PassingError("the download was cut short") from None
    except requests.RequestException as error:
        raise InputError(f"{source}: cannot be downloaded ({type(error).__name__}); check the address") from None


def _check_response(source: Source, response: requests.Response) -> None:
    status = f"the server answered {response.status_code} {response.reason}"
    if response.status_code >= 500 or response.status_code in (408, 429):
        raise _PassingError(status)
    if response.status_code != 200:
        remedy = "check the repository, revision and file; for a private or gated model, set HF_TOKEN"
        raise InputError(f"{source}: {status}; {remedy if source.scheme is Scheme.HF else 'check the address'}")
    if (
        not source.sha256
        and response.history
        and urlsplit(response.url).scheme != urlsplit(response.history[0].url).scheme == "https"
    ):
        raise InputError(f"{source} redirects to plain http; pin it with sha256")
    if response.headers.get("content-type", "").startswith("text/html") and not source.file_name.endswith(".html"):
        raise InputError(f"{source} is a web page; give the address of the raw file")
