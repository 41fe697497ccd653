"""Keeps each backend in a child process, so that a kernel that crashes or hangs costs only that child."""

import atexit
import contextlib
import dataclasses
import operator
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wgpuops.crosscheck.backends import oclgrind
from wgpuops.crosscheck.backends.interface import (
    BackendUnavailable,
    Call,
    Extent,
    KernelFailure,
    LocalMemory,
    Outcome,
    Probe,
    Program,
)
from wgpuops.translator.sources import LANGUAGES, Language, parse_language

DEFAULT_TIMEOUT = 120.0
# Tools that watch a worker from outside: the command that goes before it, and how to read what the tool logs.
_WATCHERS = {"opencl": (oclgrind.COMMAND, oclgrind.finding)}
_LOG_BYTES_READ = 1 << 16


def run(
    program: Program,
    kernel: str,
    arguments: Sequence[Any],
    *,
    grid: int | Sequence[int],
    workgroup: int | Sequence[int] | None = None,
    constants: Mapping[Any, float] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    probe: Probe | None = None,
    variables: Sequence[str] = (),
    members: Mapping[int, str] | None = None,
    patience: float | None = None,
) -> Outcome:
    """Compiles and runs one kernel on its language's backend. The arguments themselves are left unchanged.

    Arguments come in the kernel's own order. An array is a buffer or, shaped [height, width, 4], an image; a struct is
    a dict or a NumPy record; a vector is a sequence. `grid` counts threads and is rounded up to whole workgroups.
    `constants` are specialisation or function constants, by name or id. `timeout` is in seconds, compiling included,
    and `patience` is for the kernel alone. `probe` varies the run in a way that a sound kernel cannot notice.

    In CUDA, `variables` names the `__constant__` and `__device__` variables whose values follow the kernel's own
    arguments. A struct that holds pointers is given member by member, and `members` has their names by position.
    """
    plain = {id(argument): _plain(argument) for argument in arguments}
    call = Call(
        kernel,
        tuple(plain[id(argument)] for argument in arguments),
        _extent("grid", grid, least=0),
        None if workgroup is None else _extent("workgroup", workgroup, least=1),
        dict(constants or {}),
        max(np.size(grid), 1 if workgroup is None else np.size(workgroup)),
        probe,
        tuple(variables),
        dict(members or {}),
        patience,
    )
    subject = f"{kernel} in {program.name}"
    command, read_finding = _WATCHERS.get(program.language, ((), str))
    if probe == "watch" and command and shutil.which(command[0]):
        child = _Child(program.language, command)
        try:
            watched: Outcome = child.ask((program, call), subject, timeout)
            return dataclasses.replace(watched, finding=read_finding(child.log()))
        finally:
            child.retire()
    child = _children[program.language]
    outcome: Outcome = child.ask((program, call), subject, timeout)
    if outcome.stray_writes and not outcome.is_apart:
        child.retire()
    return outcome


def backend_name(language: str) -> str:
    """What runs this language here. Raises `BackendUnavailable`, saying what to install, if nothing can."""
    return str(_children[parse_language(language)].ask(None, f"the {language} backend", DEFAULT_TIMEOUT))


def _plain(argument: Any) -> Any:
    if isinstance(argument, np.ndarray | np.generic):
        return argument
    if hasattr(argument, "__array__"):
        return np.asarray(argument)
    return LocalMemory(argument.nbytes) if hasattr(argument, "nbytes") else argument


def _extent(what: str, given: int | Sequence[int], least: int) -> Extent:
    sizes = [operator.index(size) for size in np.ravel(given)]
    if not 1 <= len(sizes) <= 3 or not all(least <= size < 2**31 for size in sizes):
        raise ValueError(f"{what} must be one to three sizes from {least} to 2**31 - 1, not {given}")
    x, y, z = [*sizes, 1, 1][:3]
    return x, y, z


class _Child:
    """One language's worker. It starts on demand and serves many calls, which keeps its compiled programs."""

    def __init__(self, language: Language, watcher: Sequence[str] = ()) -> None:
        self._language, self._watcher = language, watcher
        self._lock = threading.RLock()
        self._process: subprocess.Popen[bytes] | None = None
        self._owner = os.getpid()

    def ask(self, request: object, subject: str, timeout: float) -> Any:
        message = pickle.dumps(request)
        with self._lock:
            process = self._start()
            assert process.stdin and process.stdout
            expired = threading.Event()

            def expire() -> None:
                expired.set()
                _kill(process)

            timer = threading.Timer(timeout, expire)
            timer.start()
            try:
                process.stdin.write(message)
                process.stdin.flush()
                reply = pickle.load(process.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                process.wait()
                cause = f"ran past its limit of {timeout:g} s" if expired.is_set() else self._describe_death(process)
                self.retire()
                raise (KernelFailure if request else BackendUnavailable)(f"{subject} {cause}") from None
            except BaseException:
                self.retire()
                raise
            finally:
                timer.cancel()
        if isinstance(reply, Exception):
            raise reply
        return reply

    def log(self) -> str:
        """The start of what the worker has printed."""
        self._log.seek(0)
        return self._log.read(_LOG_BYTES_READ).decode(errors="replace")

    def retire(self) -> None:
        """Ends the worker, whose memory can no longer be trusted; the next call starts another."""
        with self._lock:
            process, self._process = self._process, None
            if process is not None and self._owner == os.getpid():
                _kill(process)
                with contextlib.suppress(OSError), process:
                    pass
                self._log.close()
                self._scratch.cleanup()

    def _start(self) -> "subprocess.Popen[bytes]":
        if self._process is None or self._owner != os.getpid() or self._process.poll() is not None:
            self.retire()
            self._owner = os.getpid()
            self._log = tempfile.TemporaryFile()  # noqa: SIM115
            self._scratch = tempfile.TemporaryDirectory(prefix="wgpuops-", ignore_cleanup_errors=True)
            self._process = subprocess.Popen(
                [
                    *self._watcher,
                    sys.executable,
                    "-P",
                    "-m",
                    f"{__package__}.worker",
                    self._language,
                    self._scratch.name,
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                start_new_session=True,
                # A watcher brings its own device.
                env={**os.environ, "WGPUOPS_OPENCL_DEVICE": ""} if self._watcher else None,
            )
        return self._process

    def _describe_death(self, process: "subprocess.Popen[bytes]") -> str:
        code = process.returncode
        # Windows has no signals: there a crash is a status that is looked up in hexadecimal, such as 0xc0000005.
        how = signal.strsignal(-code) if code < 0 else f"exit status {hex(code) if code > 255 else code}"
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 1000, 0))
        return f"crashed ({how})\n{self._log.read().decode(errors='replace')}".strip()


def _kill(process: "subprocess.Popen[bytes]") -> None:
    """Kills the worker along with any compiler that it has started."""
    if sys.platform == "win32":
        process.kill()
    elif process.returncode is None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


_children = {language: _Child(language) for language in LANGUAGES}
for _child in _children.values():
    atexit.register(_child.retire)
