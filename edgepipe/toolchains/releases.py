"""A vendor's own release, for a manifest that names no SDK."""

import os
from pathlib import Path

from edgepipe.devices.platforms import Platform
from edgepipe.errors import InputError
from edgepipe.runtimes.runtime import Runtime
from edgepipe.sources.source import Source, parse_source, without_credentials

_SITES = {
    "github": ("GitHub", "EDGEPIPE_GITHUB_URL", "https://github.com"),
    "maven": ("Maven Central", "EDGEPIPE_MAVEN_URL", None),
    "google-maven": ("Google's Maven repository", "EDGEPIPE_GOOGLE_MAVEN_URL", None),
}


def official_release(runtime: Runtime, platform: Platform) -> list[tuple[Source | None, str]]:
    """Each of its files, and the path that it has at the vendor's. A wheel has only its requirement."""
    name_one = f"name a build in `sdks: {{{runtime.name}: {{{platform.key}: …}}}}`"
    assert runtime.sdk
    if platform.key not in runtime.sdk.releases:
        raise InputError(f"{runtime.name} has no release for {platform}; {name_one}, which may be a CMake project")
    files: list[tuple[Source | None, str]] = []
    for release in runtime.sdk.releases[platform.key]:
        if release.site == "wheel":
            files.append((None, release.path))
            continue
        title, variable, default = _SITES[release.site]
        site = os.environ.get(variable) or default
        if not site:
            raise InputError(
                f"{runtime.name} for {platform} is in {title}: set {variable} to the address of that repository "
                f"or of your mirror, or {name_one}"
            )
        url = f"{site.rstrip('/')}/{release.path}"
        try:
            files.append((parse_source(url, Path.cwd(), without_credentials(url), release.sha256), release.path))
        except ValueError as error:
            raise InputError(f"{variable}: {error}") from None
    return files
