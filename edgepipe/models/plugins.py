"""Libraries of custom operators lie in a model's own tree, so they go wherever it goes."""

from pathlib import Path

from edgepipe.engine.context import Probe
from edgepipe.engine.result import Result
from edgepipe.engine.task import OUT
from edgepipe.engine.tree import Tree

PLUGINS = "plugins"


def plugins_in(model: Tree) -> list[str]:
    """Their paths from the model's folder."""
    return sorted(name.partition("/")[2] for name in model.files if name.startswith(f"{model.root}/{PLUGINS}/"))


def plugins_beside(model_file: Path) -> list[Path]:
    return sorted((model_file.parent / PLUGINS).glob("*"))


def replace_plugins(probe: Probe) -> Result:
    """The model, with the input `plugins` in place of its own, or with none."""
    model, plugins = probe.inputs["model"], probe.inputs.get(PLUGINS)
    old = {f"{model.root}/{name}" for name in plugins_in(model)}
    files = {name: blob for name, blob in model.files.items() if name not in old}
    files |= {f"{model.root}/{name}": blob for name, blob in plugins.files.items()} if plugins else {}
    return Result({OUT: Tree(model.root, files)}, probe.values.get("signature"))
