"""The native runner: a folder that builds alone with `make`, and the program that comes of it."""

import re
import shlex
from importlib import resources

from edgepipe.devices.platforms import Platform
from edgepipe.engine.context import HostContext
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.errors import InputError
from edgepipe.runtimes.registry import adapter_package
from edgepipe.toolchains.compilers import Compiler, run_build_tool
from edgepipe.toolchains.elf import read_binary


def recipe(words: list[str] | str) -> str:
    """For the value of a variable that recipes use: quoted for the shell, and then for make."""
    quoted = shlex.join([words] if isinstance(words, str) else words)
    if "\n" in quoted:
        raise InputError(f"a Makefile cannot hold the line break in {quoted!r}")
    return re.sub(r"(\\*)#", r"\1\1\\#", quoted.replace("$", "$$"))


def generate(context: HostContext) -> Made:
    import jinja2

    compiler, runtime, templates = (
        Compiler.of(context),
        context.params["runtime"],
        resources.files("edgepipe.templates"),
    )
    project = context.folder / "project"
    for part in ("include", "lib"):
        context.inputs[part].copy_to(project / "sdk", context.locate)
    adapter = resources.files(adapter_package(runtime)) / "adapter.cpp"
    for source in (*(templates / "runner").iterdir(), adapter):
        (project / source.name).write_bytes(source.read_bytes())
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, keep_trailing_newline=True)
    environment.filters["recipe"] = recipe
    makefile = environment.from_string((templates / "Makefile.j2").read_text()).render(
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
