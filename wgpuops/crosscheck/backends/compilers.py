"""Finds a C++ compiler, and runs it."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from wgpuops.crosscheck.backends.interface import BackendUnavailable, KernelFailure

# The first clang with _Float16 on x86-64, and the first g++ that can fill unwritten variables.
_OLDEST = {"clang": 15, "g++": 12}
_NEWEST = 30


@dataclass(frozen=True)
class Compiler:
    path: str
    is_clang: bool
    version: int
    scratch: Path

    @property
    def name(self) -> str:
        return f"{'clang' if self.is_clang else 'g++'} {self.version}"

    def run(self, subject: str, *arguments: str | Path, text: str = "") -> str:
        brief = ("-ferror-limit=5", "-fno-caret-diagnostics") if self.is_clang else ("-fmax-errors=5",)
        command = [self.path, "-w", *brief, *arguments]
        done = subprocess.run(
            command, input=text, capture_output=True, encoding="utf-8", errors="replace", cwd=self.scratch
        )
        if done.returncode:
            marks = "error", "requested here", "undefined reference"
            errors = [line for line in done.stderr.splitlines() if any(mark in line for mark in marks)]
            raise KernelFailure(f"{subject} does not compile as C++:\n" + "\n".join(errors or [done.stderr]))
        return done.stdout


def find_compiler(scratch: Path, language: str, program: str | None = None, or_gcc: bool = False) -> Compiler:
    """`program` names a clang other than the first found."""
    if sys.platform == "win32":
        raise BackendUnavailable(f"{language} kernels run on Linux and macOS only; on Windows, use WSL")
    for family in ("clang", "g++") if or_gcc else ("clang",):
        usual = family, *(f"{family}-{version}" for version in range(_NEWEST, _OLDEST[family] - 1, -1))
        for path in filter(None, map(shutil.which, [program] if program else usual)):
            version = subprocess.run([path, "-dumpversion"], capture_output=True).stdout.partition(b".")[0].strip()
            if version.isdigit() and int(version) >= _OLDEST[family]:
                return Compiler(path, family == "clang", int(version), scratch)
    other = f", or g++ {_OLDEST['g++']} or newer" * or_gcc
    raise BackendUnavailable(
        f"{language} kernels need clang {_OLDEST['clang']} or newer{other}: install it "
        "(Debian 12: clang-15; macOS: Xcode's tools)"
    )
