"""Which files a project has, and where."""

import json
import posixpath
import re
from pathlib import Path

from edgepipe.devices.platforms import Platform
from edgepipe.engine.task import Json, Needs, Output, Task
from edgepipe.export.plan import ExportPlanner


def identifier(name: str) -> str:
    """For the namespace, the library and the Java package. The ending keeps it from being a keyword."""
    words = re.findall(r"[a-z0-9]+", name.lower())
    return "_".join(["the"] * (not words or words[0][0].isdigit()) + words + ["model"] * (words[1:][-1:] != ["model"]))


class Layout:
    def __init__(self, planner: ExportPlanner, name: str, platform: Platform) -> None:
        self._planner, self.name, self.platform, self.for_app = planner, name, platform, platform.os == "android"
        self.model = f"assets/{name}" if self.for_app else "model"
        self.libraries = f"jniLibs/{platform.abi}" if self.for_app else "sdk/lib"
        self.texts: dict[str, str] = {}
        self.copies: dict[str, tuple[str, str]] = {}  # by path: an input of the task, and its member
        self.installed: dict[str, Path] = {}  # files of an SDK that the cache does not hold
        self.building: Json = {}  # the compiler, where the task builds the library
        self._inputs: dict[str, Output] = {}

    def copy(self, output: Output, folder: str, under: str = "") -> None:
        """The tree's files, or those `under` one of its folders."""
        key, tree = str(len(self._inputs)), self._planner.tree(output)
        prefix = "" if tree.is_file else posixpath.join(tree.root, under, "")
        self._inputs[key] = output
        for member in tree.files:
            if member.startswith(prefix):
                self.copies[f"{folder}/{member.removeprefix(prefix)}"] = (key, member)

    def move(self, path: str, folder: str) -> str:
        """Returns the file's name."""
        name = posixpath.basename(path)
        self.copies[f"{folder}/{name}"] = self.copies.pop(path)
        return name

    def write_json(self, path: str, data: Json) -> None:
        self.texts[path] = json.dumps(data, indent=1, ensure_ascii=False) + "\n"

    def files_in(self, folder: str) -> list[str]:
        return sorted(path.removeprefix(f"{folder}/") for path in self.copies if path.startswith(f"{folder}/"))

    def task(self) -> Task:
        params = {"texts": self.texts, "copies": self.copies, "assets": self.for_app and self.model, **self.building}
        function = f"{__package__}.assembly:assemble"
        return Task("lay out the project", function, params=params, inputs=self._inputs, needs=Needs(cores=2))
