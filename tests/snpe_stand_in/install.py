"""Lays out a stand-in for Qualcomm's SDK, as its releases do. It holds nothing of Qualcomm's.

Its tools refuse what the manuals say that the real ones refuse, and they compute with ONNX Runtime. Its timings say
nothing of a Snapdragon. Real releases have no x86-64 folder for Android: this one's spares the lab phone its emulator.
"""

import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
HOST = "x86_64-linux-clang"
NEW, MIDDLE, OLD = "2.25.0", "2.5.0", "1.59.0"
COMPILERS = {"x86_64": "g++", "aarch64": "aarch64-linux-gnu-g++"}
_CLASSIC_TOOLS = ["snpe-onnx-to-dlc", "snpe-dlc-info", "snpe-dlc-quantize", "snpe-diagview"]
_SECOND_TOOLS = [*_CLASSIC_TOOLS, "snpe-dlc-quant", "snpe-dlc-graph-prepare"]
_TOOLS = {OLD: _CLASSIC_TOOLS, MIDDLE: _SECOND_TOOLS, NEW: [*_SECOND_TOOLS, "qairt-converter", "qairt-quantizer"]}
_TARGETS = {
    NEW: ["aarch64-android", "x86_64-android", "aarch64-oe-linux-gcc11.2", "aarch64-ubuntu-gcc9.4"],
    MIDDLE: ["aarch64-android-clang8.0", "x86_64-android-clang8.0", "aarch64-oe-linux-gcc9.3"],
    OLD: ["aarch64-android-clang6.0", "x86_64-android-clang6.0", "aarch64-oe-linux-gcc8.2"],
}


def compile_programs(onnxruntime_sdk, folder):
    """By architecture: the program, and the library that it computes with."""
    made = {}
    for arch, compiler in COMPILERS.items():
        include = f"-I{onnxruntime_sdk}/include"
        subprocess.run([compiler, "-std=c++17", include, HERE / "device_tools.cpp", "-o", folder / arch], check=True)
        made[arch] = (folder / arch, next(Path(onnxruntime_sdk, "lib", arch).iterdir()))
    return made


def _dsp_files(version):
    """For each Hexagon: the stub, the skeleton's folder, and the skeleton."""
    if version == OLD:
        return [
            (f"libsnpe_dsp_domains_{rpc}.so", "dsp", f"libsnpe_dsp_v{number}_domains_{rpc}_skel.so")
            for number, rpc in ((65, "v2"), (66, "v2"), (68, "v3"))
        ]
    stems = {number: f"libSnpe{'Htp' if number >= 68 else 'Dsp'}V{number}" for number in (66, 68, 69, 73)}
    return [
        (f"{stem}Stub.so", f"hexagon-v{number}/unsigned" if version == NEW else "dsp", f"{stem}Skel.so")
        for number, stem in stems.items()
    ]


def install(root, version, programs):
    def write(name, content, mode=0o644):
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        path.chmod(mode)

    if version == NEW:
        write("sdk.yaml", f"product: QAIRT\nversion: {version}\nbuild_id: 1\n")
    else:
        write("ReleaseNotes.txt", f"Release notes of a stand-in\n\n{version}\n\n1.2.3 came earlier.\n")
    for tool in _TOOLS[version]:
        write(f"bin/{HOST}/{tool}", f"#!/usr/bin/env python3\nimport stand_in\nstand_in.main('{version}')\n", 0o755)
    write("lib/python/stand_in.py", "")
    shutil.copyfile(HERE / "host_tools.py", root / "lib/python/stand_in.py")
    for target in (HOST, *_TARGETS[version]):
        program, library = programs[target.partition("-")[0]]
        for name in ("snpe-net-run", "snpe-platform-validator"):
            write(f"bin/{target}/{name}", program.read_bytes() + f"\n{version}".encode())  # as unzip may leave it
        others = ["libQnnHtp.so", "libcalculator.so", "libhta.so", "libSnpeHtpPrepare.so"]
        for name in (*others, *(stub for stub, _, _ in _dsp_files(version))):
            write(f"lib/{target}/{name}", name)
        (root / "lib" / target / "libSNPE.so").symlink_to(library)
    for _, folder, skeleton in _dsp_files(version):
        for name in (skeleton, "libcalculator_skel.so"):
            write(f"lib/{folder}/{name}", name)
    return root
