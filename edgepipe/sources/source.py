"""Where a file comes from."""

import dataclasses
import os
import posixpath
import re
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote, urljoin, urlsplit

from edgepipe.engine.task import Json
from edgepipe.engine.vault import Vault
from edgepipe.errors import unknown


class Scheme(StrEnum):
    PATH = "path"
    HTTPS = "https"
    HF = "hf"
    PYPI = "pypi"
    STEP = "step"


@dataclass(frozen=True, slots=True)
class Source:
    scheme: Scheme
    location: str  # a folder, a URL, owner/repo@revision, name==version or step/output
    member: str  # the path or glob from there
    shown: str  # as written, with no secret in it
    sha256: str | None = None
    where: str = ""  # the place in the manifest

    def __str__(self) -> str:
        return f"{self.where}: {self.shown}" if self.where else self.shown

    @property
    def file_name(self) -> str:
        path = unquote(urlsplit(self.location).path) if self.scheme is Scheme.HTTPS else self.member
        name = posixpath.basename(path.rstrip("/"))
        return "download" if name in ("", ".", "..") or "\0" in name else name

    def beside(self, relative: str, where: str = "") -> Self:
        """A file that this one names: a model's weights, or an entry of a list."""
        folder, name = posixpath.split(self.shown)
        shown = posixpath.join(f"{self.shown}/.." if "${" in name else folder, relative)  # a variable may hold folders
        other = dataclasses.replace(self, shown=shown, sha256=None, where=where or self.where)
        if self.scheme is Scheme.HTTPS:
            return dataclasses.replace(other, location=urljoin(self.location, quote(relative)))
        member = posixpath.join(posixpath.dirname(self.member) if self.member else "..", relative)
        return dataclasses.replace(other, member=member)

    def inside(self, relative: str) -> Self:
        """A file in this folder, or one that this glob matched."""
        member, shown = (posixpath.join(split_glob(each)[0], relative) for each in (self.member, self.shown))
        return dataclasses.replace(self, member=member, shown=shown, sha256=None)

    def conceal(self, vault: Vault) -> Json:
        """The form that a task may hold."""
        hidden = {part: vault.conceal(getattr(self, part)) for part in ("location", "member", "shown", "where")}
        return {"scheme": self.scheme.value, "sha256": self.sha256, **hidden}

    @classmethod
    def reveal(cls, data: Json, vault: Vault) -> Self:
        shown = {part: vault.reveal(data[part]) for part in ("location", "member", "shown", "where")}
        return cls(scheme=Scheme(data["scheme"]), sha256=data["sha256"], **shown)


def split_glob(pattern: str) -> tuple[str, str]:
    """The folder before the first wildcard, and the rest. The rest is empty where there is no wildcard."""
    wildcard = re.search(r"[*?\[]", pattern)
    if not wildcard:
        return pattern, ""
    cut = pattern.rfind("/", 0, wildcard.start()) + 1
    return pattern[:cut], pattern[cut:]


_FORMS = {
    Scheme.HF: (r"([\w.-]+/[\w.-]+(?:@[^/]+)?)/(.+)", "hf://OWNER/REPO[@REVISION]/FILE"),
    Scheme.PYPI: (r"([A-Za-z0-9][\w.-]*==[\w.+!]+)/(.+)", "pypi://NAME==VERSION/PATH"),
    Scheme.STEP: (r"([^/]+/[^/]+)/?(.*)", "step://STEP/OUTPUT"),
}
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PASSWORD = re.compile(r"://[^\s/:\[]*:(?!\d+/)\S{0,1000}?@(?:[^/\s]*@)?")  # which may hold / and @; a port is none
_WEB_URL = re.compile(r"""(https?://)(?:[^/?\s]*@)?([^?\s]*)(?:\?[^\s'"]*)?""", re.IGNORECASE)


def parse_source(text: str, folder: Path, shown: str, sha256: str | None = None, where: str = "") -> Source:
    """Raises ValueError, with the remedy."""
    if "\0" in text:
        raise ValueError("a source cannot hold a NUL character")
    scheme, separator, rest = text.partition("://")
    if not separator or "/" in scheme or "${" in text:  # an unset variable fails later, and only if it is needed
        return Source(Scheme.PATH, str(folder), os.path.expanduser(text), shown, sha256, where)
    if (scheme := scheme.lower()) in ("http", "https"):
        if not (host := _host(text)):
            raise ValueError("expected https://HOST/PATH; in a password, write / as %2F, ? as %3F and # as %23")
        if scheme == "http" and not sha256 and host not in _LOOPBACK:
            raise ValueError("anyone on the way can change an http download; use https, or {url: …, sha256: …}")
        return Source(Scheme.HTTPS, text, "", shown, sha256, where)
    if scheme == "timm":
        if not re.fullmatch(r"[\w-]+\.[\w.-]+(@[^/]+)?", rest):
            raise ValueError("expected a timm model with its tag, as in timm://resnet18.a1_in1k")
        return Source(Scheme.HF, f"timm/{rest}", "config.json", f"{shown}/config.json", sha256, where)
    if scheme not in _FORMS:
        raise ValueError(unknown("kind of source", scheme, ["https", "timm", *_FORMS]))
    pattern, form = _FORMS[Scheme(scheme)]
    match = re.fullmatch(pattern, rest)
    if not match:
        raise ValueError(f"expected {form}")
    return Source(Scheme(scheme), match[1], match[2], shown, sha256, where)


def _host(url: str) -> str | None:
    try:
        parts = urlsplit(url)
        return parts.hostname if parts.port != 0 else None
    except ValueError:  # its message may hold the password
        return None


def without_credentials(value: str) -> str:
    """Of any URL in it, the password. Of one for the web, also the user and the query, where tokens go."""
    if "://" not in value:
        return value
    return _WEB_URL.sub(r"\1\2", _PASSWORD.sub("://", value))
