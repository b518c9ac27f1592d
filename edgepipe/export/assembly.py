"""The task that lays out a project's files, and for Android builds its library."""

import shutil
from collections.abc import Iterator
from importlib.resources.abc import Traversable

from edgepipe.engine.context import HostContext
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.engine.tree import digest_of_file, walk
from edgepipe.toolchains.compilers import Compiler, run_build_tool
from edgepipe.toolchains.makefile import TEMPLATES, adapter_source, recipe

_PLACEHOLDER = "my_model"


def source_texts(name: str, runtime: str | None, has_java: bool) -> dict[str, str]:
    """With no `runtime`, the class needs a Network."""
    sources = TEMPLATES / "export"
    folders = ("include", "src", "demo", *["jni", "java"] * has_java)
    files = {path: file for folder in folders for path, file in _files_in(sources / folder, folder)}
    files |= {path: file for path, file in _files_in(TEMPLATES / "runner", "src") if path.endswith(".hpp")}
    files["src/adapter.cpp"] = adapter_source(runtime) if runtime else sources / "no_adapter.cpp"
    return {
        path.replace(_PLACEHOLDER, name): file.read_text(encoding="utf-8").replace(_PLACEHOLDER, name)
        for path, file in files.items()
    }


def _files_in(folder: Traversable, path: str) -> Iterator[tuple[str, Traversable]]:
    for each in folder.iterdir():
        yield from _files_in(each, f"{path}/{each.name}") if each.is_dir() else [(f"{path}/{each.name}", each)]


def assemble(context: HostContext) -> Made:
    """`texts` are files by their paths, and `copies` gives the input and the member of each other file."""
    params, project = context.params, context.folder / "project"
    for path in (*params["texts"], *params["copies"]):
        (project / path).parent.mkdir(parents=True, exist_ok=True)
    for path, text in params["texts"].items():
        (project / path).write_text(text, encoding="utf-8")
    for path, (name, member) in params["copies"].items():
        shutil.copyfile(context.path(name, member), project / path)
    if assets := params["assets"]:
        listing = [f"{digest_of_file(path)} {name[1:]}\n" for name, path, _ in walk(str(project / assets), "")]
        (project / assets / "files.txt").write_text("".join(listing), encoding="utf-8")
    if "compiler" in params:
        compiler = Compiler.of(context)
        # The project leaves out what belongs to this machine.
        settings = {"CXX": [compiler.cxx], "TARGET_FLAGS": compiler.target_flags}
        settings |= {"DEVICE_CXXFLAGS": compiler.cflags, "DEVICE_LDFLAGS": compiler.ldflags}
        overrides = context.folder / "overrides.mk"
        overrides.write_text("".join(f"override {key} = {recipe(words)}\n" for key, words in settings.items()))
        make = ["make", f"-j{context.cores}", "-f", "../overrides.mk", "-f", "Makefile", "library"]
        run_build_tool(context, "building the JNI library", make, project)
        shutil.rmtree(project / "build")
    return Made({OUT: project})
