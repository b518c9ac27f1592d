"""What to do about what a device's shell or loader printed."""

import re

_REMEDIES = {
    r"No space left on device|Disk quota exceeded": "The device's disk is full: free some space, or set its `folder`.",
    r"version `(GLIBC_[\d.]+)' not found": (
        "The device's glibc is older than {}: use a toolchain, a sysroot and an SDK that are as old as its system."
    ),
    r"version `((?:GLIBCXX|CXXABI)_[\d.]+)' not found": (
        "The device's libstdc++ lacks {}: use an older toolchain, or put a newer libstdc++.so.6 into the SDK."
    ),
    r"([\w.+-]+): cannot open shared object file|library \"([^\"]+)\" not found|Error loading shared library ([^:]+)": (
        "The device lacks {}, and so does the SDK: put it beside the SDK's libraries, or install it on the device."
    ),
    r"Exec format error|not executable: \w+|Syntax error.*unexpected": (
        "The program is for another ABI than the device's: check its `target` and `toolchain`."
    ),
    r"runner\S*: (?:can't execute: )?Permission denied|failed to map segment": (
        "Programs cannot run from this folder, which is mounted noexec: set the device's `folder` to another."
    ),
    r"runner\S*: (?:inaccessible or )?(?:not found|No such file)": (
        "The device lacks the loader that the program asks for: use a toolchain for its libc (on Android, the NDK)."
    ),
    r"Permission denied|Read-only file system": "Set the device's `folder` to one that this user can write.",
    r"tar: (?:command )?not found": "Install tar on the device.",
}


def remedy_for(output: str) -> str | None:
    for pattern, remedy in _REMEDIES.items():
        if found := re.search(pattern, output):
            return remedy.format(*filter(None, found.groups()))
    return None


def with_remedy(message: str) -> str:
    return "\n".join(filter(None, (message, remedy_for(message))))
