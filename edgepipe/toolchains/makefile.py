"""The native runner: a folder that builds alone with `make`, and the program that comes of it."""

import re
import shlex
from importlib import resources
from importlib.resources.abc import Traversable

from edgepipe.devices.platforms import Platform
from edgepipe.engine.context import HostContext
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.errors import InputError
from edgepipe.runtimes.registry import adapter_package
from edgepipe.toolchains.compilers import Compiler, run_build_tool
from edgepipe.toolchains.elf import read_binary

TEMPLATES = resources.files("edgepipe.templates")


def recipe(words: list[str] | str) -> str:
    """For the value of a variable that recipes use: quoted for the shell, and then for make."""
    return make_text(shlex.join([words] if isinstance(words, str) else words))


def make_text(text: str) -> str:
    if "\n" in text:
        raise InputError(f"a Makefile cannot hold the line break in {text!r}")
    return re.sub(r"(\\*)#", r"\1\1\\#", text.replace("$", "$$"))


def render(template: str, **values: object) -> str:
    import jinja2

    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, keep_trailing_newline=True, trim_blocks=True)
    environment.filters["recipe"] = recipe
    return environment.from_string((TEMPLATES / template).read_text(encoding="utf-8")).render(values)


def adapter_source(runtime: str) -> Traversable:
    return resources.files(adapter_package(runtime)) / "adapter.cpp"


def generate(context: HostContext) -> Made:
    compiler, runtime, project = Compiler.of(context), context.params["runtime"], context.folder / "project"
    for part in ("include", "lib"):
        context.inputs[part].copy_to(project / "sdk", context.locate)
    for source in (*(TEMPLATES / "runner").iterdir(), adapter_source(runtime)):
        (project / source.name).write_bytes(source.read_bytes())
    makefile = render(
        "Makefile.j2",
        runtime=runtime,
        platform=Platform(**context.params["platform"]),
        compiler=compiler.cxx,
        target_flags=compiler.target_flags,
        cflags=compiler.cflags,
        ldflags=compiler.ldflags,
        libraries=[f"-l:{name}" for name in context.values["link"]],
    )
    (project / "Makefile").write_text(makefile, encoding="utf-8")
    return Made({OUT: project})


def compile_runner(context: HostContext) -> Made:
    project, platform = context.copy("project"), Platform(**context.params["platform"])
    run_build_tool(context, "compiling the runner", ["make", f"-j{context.cores}"], project)
    program = project / "runner"
    binary = read_binary(program, "runner")
    if binary and binary.arch != platform.arch:
        raise InputError(f"the compiler builds for {binary.arch}, not {platform}; correct `toolchain.prefix`")
    return Made({OUT: program}, [binary.demands] if binary else [])
