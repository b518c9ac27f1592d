"""The same graph on a Dask cluster: a lab's workers, their devices and SDKs, and the link to them."""

import importlib.util

from edgepipe.errors import InputError


def require_dask() -> None:
    if not importlib.util.find_spec("distributed"):
        raise InputError("a cluster needs Dask; install edgepipe's `cluster` extra")
