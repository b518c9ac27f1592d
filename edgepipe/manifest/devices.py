"""The `devices` and `sdks` sections."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from edgepipe.devices.platforms import ARCHES, Platform, platform_key
from edgepipe.manifest.fields import Count, HostPath, Section, ShortForm, SourceField, matching
from edgepipe.manifest.nodes import Text

LOCAL = "local"
ANY_PHONE = "adb://"
URL_FORMS = "local, adb://SERIAL or ssh://HOST"
URL_PATTERN = r"local|adb://\S*|ssh://([^\s:/]+@)?(\[[\w:.%]+\]|\w[\w.-]*)(:[1-5]?\d{1,4}|:6[0-4]\d{3})?/?"

Version = Annotated[str, matching(r"\d+\.\d+", "a version such as 3.11")]
Flag = Annotated[str, matching(r"[^\n\r\0]*", "one line")]


def _url(given: str) -> str:
    if re.match(r"ssh://[^/@]*:[^/]*@", given):
        raise ValueError("a URL cannot hold a password; use `password: ${NAME}`")
    if not (re.fullmatch(URL_PATTERN, given) or "${" in given):
        raise ValueError(f'"{given}" is not {URL_FORMS}')
    return given


def _from_environment(given: Any) -> Any:
    if not (isinstance(given, Text) and re.fullmatch(r"\$\{\w+\}", given.written)):
        raise ValueError("a password must come from the environment, as ${NAME}")
    return given


def _beside_manifest(given: Any) -> Any:
    return (
        str(given.mark.origin.folder) + "/" + given
        if isinstance(given, Text) and re.match(r"[^/~$].*/", given)
        else given
    )


class Target(Section):
    os: Literal["linux", "android"] = Field(description="Its system.")
    abi: Literal["aarch64", "arm64", "arm64-v8a", "armhf", "armv7", "armeabi-v7a", "x86_64"] = Field(
        description="Its architecture, by Linux's or Android's name."
    )
    soc: str | None = Field(None, description="The chip. Checked where the device names its own.")
    python: Version | None = Field(None, description="Its version, such as 3.11. Without it, the runner is native.")
    glibc: Version | None = Field(
        None, description="Chooses wheels (default: 2.28), and refuses binaries that need a newer one."
    )
    page_size: Count | None = Field(None, description="In bytes.")

    def platform(self) -> Platform:
        return Platform(self.os, ARCHES[self.abi], self.glibc, self.python, self.page_size, soc=self.soc)


class Toolchain(Section):
    prefix: Annotated[str, BeforeValidator(_beside_manifest)] | None = Field(
        None, description="Of a GNU cross compiler, such as aarch64-linux-gnu-."
    )
    sysroot: HostPath | None = Field(
        None, description="A copy of the device's /usr and /lib, for a system that is older than the compiler's."
    )
    ndk: HostPath | None = Field(None, description="Default: ANDROID_NDK_HOME, or the newest in ANDROID_HOME.")
    api: int = Field(24, ge=21, description="The Android API level to build for.")
    cflags: list[Flag] = Field(
        [], description="Further flags for the compiler. They stand in the Makefile, so keep secrets out."
    )
    ldflags: list[Flag] = Field([], description="The same for the linker.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.ndk and (self.prefix is not None or self.sysroot):
            raise ValueError("the NDK has its own compiler and sysroot; remove either ndk, or prefix and sysroot")
        return self


class Match(Section):
    model: str | None = Field(None, description="As `edgepipe devices` shows it; * stands for any text.")
    soc: str | None = Field(None, description="The chip, such as SM8650.")

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not (self.model or self.soc):
            raise ValueError("give a model or a soc")
        return self


class Device(Section):
    url: Annotated[str, AfterValidator(_url)] = Field(
        ANY_PHONE,
        description="`local`, `ssh://[USER@]HOST[:PORT]` or `adb://[SERIAL]`. Required, unless there is a `match`.",
    )
    match: Match | None = Field(None, description="Makes it a pool of all devices with these facts.")
    optional: bool = Field(False, description="Skip its variants when it is absent.")
    target: Target | None = Field(None, description="With it, only `run` needs the device.")
    runner: Literal["python", "native"] | None = Field(None, description="Default: the best that the device allows.")
    toolchain: Toolchain | None = Field(None, description="For the native runner.")
    ssh_config: HostPath | None = Field(None, description="A file to use in place of your own.")
    password: Annotated[str, BeforeValidator(_from_environment)] | None = Field(
        None, description="For ssh, as ${NAME}."
    )
    server: Annotated[str, matching(r"\S+:\d{1,5}|.*\$\{.*", "HOST:PORT")] | None = Field(
        None, description="HOST:PORT of an adb server. Default: the environment's, or this machine's."
    )
    folder: Annotated[str, matching(r"[^:;\n]+", "a folder that a search path can hold; leave out : and ;")] | None = (
        Field(None, description="Where on the device edgepipe makes its own folder.")
    )
    max_folder_mb: Count = Field(2000, description="Past this, the least recently used files there are removed.")
    timeout_seconds: Count = Field(600, description="For one command, or for each 100 MB that it reads.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not (self.match or "url" in self.model_fields_set):
            raise ValueError(f"give a url ({URL_FORMS}), or a match for a pool of devices")
        scheme = self.url.partition("://")[0]
        for key, wanted in (("ssh_config", "ssh"), ("password", "ssh"), ("server", "adb")):
            if getattr(self, key) and scheme != wanted and "${" not in self.url:
                raise ValueError(f"{key} applies to {wanted}:// devices only")
        return self

    @property
    def wanted(self) -> dict[str, str] | None:
        """A pool's facts. A url narrows the pool to one device, as edgepipe.local.yaml may do."""
        return self.match.model_dump(exclude_none=True) if self.match and self.url == ANY_PHONE else None


class Sdk(Section):
    source: SourceField = Field(description="Its folder or archive.")
    cmake: dict[Annotated[str, matching(r"\w[\w.+-]*(:[A-Z]+)?", "a CMake option")], Flag] | None = Field(
        None, description="Builds the source for the device, with these options."
    )
    python: Annotated[str, BeforeValidator(_beside_manifest)] | None = Field(
        None, description="The interpreter for the tools of an installed SDK, such as SNPE's."
    )


def _sdk(given: Any) -> Any:
    if not isinstance(given, dict) or "url" in given:
        return {"source": given}
    return given | {"cmake": {}} if "cmake" in given and given["cmake"] is None else given


def _by_platform(given: Any) -> Any:
    return given if isinstance(given, dict) and given.keys().isdisjoint(("url", *Sdk.model_fields)) else {"any": given}


Sdks = Annotated[
    dict[
        Annotated[str, AfterValidator(lambda given: platform_key(given) and given)],
        Annotated[Sdk, ShortForm(_sdk, lambda full: full["properties"]["source"])],
    ],
    ShortForm(_by_platform, lambda full: full["additionalProperties"]),
]
