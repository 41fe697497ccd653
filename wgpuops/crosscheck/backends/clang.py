"""Finds clang, and builds C++ for the CPU against the scheduler in metal_shim/."""

import ctypes
import itertools
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from wgpuops.crosscheck.backends.interface import BackendUnavailable, KernelFailure

SHIM = Path(__file__).with_name("metal_shim")
# The first with _Float16 on x86-64.
_OLDEST_CLANG = 15
_CPP_FLAGS = (
    "-std=c++20", "-fdeclspec", "-fwrapv", "-fsigned-char", "-fno-strict-aliasing", "-ffp-contract=off", "-fPIC",
    "-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics", "-fno-strict-return", "-Wno-c++11-narrowing",
    "-fvisibility=hidden", "-fno-omit-frame-pointer", "-Wno-register", "-Wno-invalid-constexpr", f"-I{SHIM}",
    "-fno-strict-float-cast-overflow",  # Saturates, as GPUs do.
    "-fexcess-precision=16",  # From clang 16, half expressions are otherwise computed in float.
)  # fmt: skip


class Clang:
    def __init__(self, scratch: Path, program: str | None = None, flags: Sequence[str] = ()) -> None:
        """`program` names a clang other than the first found, and `flags` override the usual ones for C++."""
        self._path, self.version = _find(program)
        self._flags = (*_CPP_FLAGS, *flags)
        self._scratch = scratch
        self._numbers = itertools.count()
        self._runtime = scratch / "scheduler.so"
        sources = SHIM / "scheduler.c", SHIM / "watcher.c"
        own_flags = "-O1", "-fno-omit-frame-pointer", "-fPIC", "-shared"
        try:
            self.run("the scheduler", *own_flags, *sources, "-o", self._runtime)
        except KernelFailure as error:
            raise BackendUnavailable(f"clang needs the C library's headers (Debian: libc6-dev): {error}") from None
        self.scheduler = ctypes.CDLL(str(self._runtime))

    def precompile(self, subject: str, text: str, flags: Sequence[str]) -> Path:
        """A header that many libraries can include without parsing it again."""
        source = self._new_file(".h")
        source.write_text(text, encoding="utf-8")
        self.run(subject, *self._flags, *flags, "-xc++-header", source, "-o", source.with_suffix(".pch"))
        return source.with_suffix(".pch")

    def library(self, subject: str, text: str, flags: Sequence[str | Path]) -> Path:
        binary = self._new_file(".so")
        self.run(
            subject,
            *self._flags,
            *flags,
            "-shared",
            "-xc++",
            "-",
            "-xnone",
            self._runtime,
            "-lm",
            "-o",
            binary,
            text=text,
        )
        return binary

    def run(self, subject: str, *arguments: str | Path, text: str = "") -> str:
        command = [self._path, "-w", "-ferror-limit=5", "-fno-caret-diagnostics", *arguments]
        done = subprocess.run(
            command, input=text, capture_output=True, encoding="utf-8", errors="replace", cwd=self._scratch
        )
        if done.returncode:
            marks = "error", "requested here", "undefined reference"
            errors = [line for line in done.stderr.splitlines() if any(mark in line for mark in marks)]
            raise KernelFailure(f"{subject} does not compile as C++:\n" + "\n".join(errors or [done.stderr]))
        return done.stdout

    def _new_file(self, suffix: str) -> Path:
        return self._scratch / f"library{next(self._numbers)}{suffix}"


def _find(program: str | None) -> tuple[str, int]:
    if sys.platform == "win32":
        raise BackendUnavailable("Metal kernels run on Linux and macOS only; on Windows, use WSL")
    usual = "clang", *(f"clang-{version}" for version in range(30, _OLDEST_CLANG - 1, -1))
    for name in [program] if program else usual:
        if path := shutil.which(name):
            version = subprocess.run([path, "-dumpversion"], capture_output=True).stdout.partition(b".")[0]
            if version.isdigit() and int(version) >= _OLDEST_CLANG:
                return path, int(version)
    raise BackendUnavailable(
        f"Metal kernels need clang {_OLDEST_CLANG} or newer: install it (Debian 12: clang-15; macOS: Xcode's tools)"
    )
