"""Metal compiled as C++ by clang and run on the CPU. This checks a kernel's logic, not Apple's compiler."""

import ctypes
import functools
import itertools
import math
import mmap
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgpuops.crosscheck.backends.arguments import (
    GUARD_BYTES,
    Buffers,
    Guarded,
    Layout,
    Scalar,
    check_count,
    is_array,
    pack,
    scalars,
)
from wgpuops.crosscheck.backends.interface import BackendUnavailable, Call, KernelFailure, LocalMemory, Outcome, Program
from wgpuops.crosscheck.backends.metal_source import BUILTINS, RESOURCES, MetalKernel, find_kernels, to_cpp

MAX_GROUP_THREADS = 1024

_SHIM = Path(__file__).with_name("metal_shim")
# The first with _Float16 on x86-64.
_OLDEST_CLANG = 15
_HEADERS = (
    "metal_stdlib", "metal_atomic", "metal_common", "metal_compute", "metal_geometric", "metal_integer", "metal_limits",
    "metal_math", "metal_matrix", "metal_relational", "metal_simdgroup", "metal_texture", "simd/simd.h",
)  # fmt: skip
_CPP_FLAGS = (
    "-std=c++20", "-fdeclspec", "-fwrapv", "-fsigned-char", "-fno-strict-aliasing", "-ffp-contract=off",
    "-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics", "-fno-strict-return", "-Wno-c++11-narrowing",
    "-fexcess-precision=16",  # From clang 16, half expressions are otherwise computed in float.
)  # fmt: skip
# Below this many threads, optimising takes longer than it saves.
_OPTIMISE_FROM_THREADS = 1 << 15
_FENCE_BYTES = 1 << 28
_Report = ctypes.CFUNCTYPE(None, ctypes.c_char, ctypes.c_char_p, ctypes.c_long, ctypes.c_long)


class _Library(NamedTuple):
    code: ctypes.CDLL
    kernels: dict[str, MetalKernel]
    cooperative: bool


class _Texture(ctypes.Structure):
    _fields_ = (("pixels", ctypes.c_void_p), ("width", ctypes.c_uint), ("height", ctypes.c_uint))


class MetalOnCpu:
    def __init__(self, scratch: Path) -> None:
        self._clang, version = _find_clang()
        self.name = f"Metal as C++ on the CPU (clang {version})"
        self._scratch = scratch
        self._numbers = itertools.count()
        self._load = functools.lru_cache(64)(self._compile)
        for header in _HEADERS:
            (scratch / header).parent.mkdir(exist_ok=True)
            (scratch / header).touch()
        self._scheduler = scratch / "scheduler.o"
        try:
            self._clang_run("the scheduler", "-c", "-O1", "-fPIC", _SHIM / "scheduler.c", "-o", self._scheduler)
        except KernelFailure as error:
            raise BackendUnavailable(f"clang needs the C library's headers (Debian: libc6-dev): {error}") from None

    def run(self, program: Program, call: Call) -> Outcome:
        library = self._load(program, tuple(call.constants.items()), math.prod(call.grid) >= _OPTIMISE_FROM_THREADS)
        if call.kernel not in library.kernels:
            known = ", ".join(library.kernels) or "none"
            raise ValueError(f"{program.name} has no kernel {call.kernel!r}; it has {known}")
        kernel, number = library.kernels[call.kernel], list(library.kernels).index(call.kernel)
        workgroup = call.workgroup or (1, 1, 1)
        if math.prod(workgroup) > MAX_GROUP_THREADS:
            raise ValueError(f"a Metal threadgroup has at most {MAX_GROUP_THREADS} threads, not {workgroup}")
        buffers = Buffers(call)
        with ExitStack() as memory:
            slots = _bind(library, kernel, _layouts(library.code[f"shim_describe_{number}"]), call, buffers, memory)
            library.code.shim_dispatch(
                library.code[f"shim_run_{number}"],
                (ctypes.c_void_p * len(slots))(*slots),
                (ctypes.c_uint * 3)(*call.groups(workgroup)),
                (ctypes.c_uint * 3)(*workgroup),
                library.cooperative,
            )
        return buffers.outcome(self.name)

    def _compile(self, program: Program, constants: tuple[tuple[str | int, float], ...], optimise: bool) -> _Library:
        includes = [f"-I{folder}" for folder in (*program.include_dirs, self._scratch)]
        text = self._clang_run(
            program.name,
            *("-E", "-xc++", "-std=c++14", "-nostdinc", "-D__METAL_VERSION__=300", "-D__METAL__", *includes, "-"),
            text=program.text_with_defines(),
        )
        kernels = find_kernels(text)
        binary = self._scratch / f"library{next(self._numbers)}.so"
        self._clang_run(
            program.name,
            *(*_CPP_FLAGS, "-O1" if optimise else "-O0", "-shared", "-fPIC", f"-I{_SHIM}", self._scheduler),
            *("-xc++", "-", "-lm", "-o", binary),
            text=to_cpp(text, kernels, dict(constants)),
        )
        code = ctypes.CDLL(str(binary))
        binary.unlink()
        return _Library(code, kernels, bool(re.search(r"_barrier\b|\b(?:simd|quad)_\w+\s*[(<]", text)))

    def _clang_run(self, subject: str, *arguments: str | Path, text: str = "") -> str:
        command = [self._clang, "-w", "-ferror-limit=5", "-fno-caret-diagnostics", *arguments]
        done = subprocess.run(
            command, input=text, capture_output=True, encoding="utf-8", errors="replace", cwd=self._scratch
        )
        if done.returncode:
            errors = [line for line in done.stderr.splitlines() if "error" in line or "requested here" in line]
            raise KernelFailure(f"{subject} does not compile as C++:\n" + "\n".join(errors or [done.stderr]))
        return done.stdout


def _find_clang() -> tuple[str, int]:
    if sys.platform == "win32":
        raise BackendUnavailable("Metal kernels run on Linux and macOS only; on Windows, use WSL")
    for name in ("clang", *(f"clang-{version}" for version in range(30, _OLDEST_CLANG - 1, -1))):
        if path := shutil.which(name):
            version = subprocess.run([path, "-dumpversion"], capture_output=True, text=True).stdout.partition(".")[0]
            if version.isdecimal() and int(version) >= _OLDEST_CLANG:
                return path, int(version)
    raise BackendUnavailable(f"Metal kernels need clang {_OLDEST_CLANG} or newer: install it (Debian 12: clang-15)")


def _layouts(describe: Any) -> list[tuple[int, Layout]]:
    """The size and layout of what each parameter points at, from the events that harness.h reports."""
    sizes: list[int] = []
    parameters: list[Layout] = []
    open_parts: list[Any] = [parameters]

    def report(event: bytes, name: bytes, offset: int, size: int) -> None:
        if event == b"p":
            sizes.append(size)
        elif event == b")":
            open_parts.pop()
        else:
            part: Layout = (
                {} if event == b"{" else [] if event == b"[" else Scalar(offset, np.dtype(f"{event.decode()}{size}"))
            )
            if name:
                open_parts[-1][name.decode()] = part
            else:
                open_parts[-1].append(part)
            if not isinstance(part, Scalar):
                open_parts.append(part)

    describe(_Report(report))
    return list(zip(sizes, parameters, strict=True))


def _bind(
    library: _Library,
    kernel: MetalKernel,
    layouts: list[tuple[int, Layout]],
    call: Call,
    buffers: Buffers,
    memory: ExitStack,
) -> list[int]:
    """The address for each of the kernel's parameters. Leaving `memory` copies the results into `buffers`."""
    order = kernel.argument_order()
    check_count(call, [kernel.parameters[index].name for index in order])
    builtins = ctypes.addressof(ctypes.c_uint.in_dll(library.code, "shim_builtins"))
    placed: dict[Guarded, int] = {}
    slots = []
    for index, ((name, kind, _), (size, layout)) in enumerate(zip(kernel.parameters, layouts, strict=True)):
        if kind in BUILTINS:
            slots.append(builtins + 12 * BUILTINS.index(kind))
            continue
        if kind not in RESOURCES:
            raise KernelFailure(f"{call.kernel}: the CPU backend for Metal cannot supply [[{kind}]] for {name}")
        position = order.index(index)
        argument = call.arguments[position]
        if kind == "threadgroup":
            if not isinstance(argument, LocalMemory):
                raise TypeError(f"{name} is threadgroup memory, so it takes wo.Local(nbytes)")
            slots.append(memory.enter_context(_fenced(np.zeros(argument.nbytes, np.uint8))))
        elif kind == "texture":
            slots.append(memory.enter_context(_texture(buffers.image(position, name), next(scalars(layout)).dtype)))
        elif is_array(argument):
            guarded = buffers.guard(position, name, layout)
            if guarded not in placed:
                placed[guarded] = memory.enter_context(_fenced(guarded.block)) + GUARD_BYTES
            slots.append(placed[guarded])
        else:
            slots.append(memory.enter_context(_fenced(pack(name, argument, layout, size))))
    return slots


@contextmanager
def _texture(pixels: NDArray[Any], dtype: np.dtype[Any]) -> Iterator[int]:
    height, width, channels = pixels.shape
    stored = np.empty((height, width, 4), dtype)
    stored[:] = (0, 0, 0, 1)
    stored[..., :channels] = pixels
    texture = _Texture(stored.ctypes.data, width, height)
    yield ctypes.addressof(texture)
    pixels[:] = stored[..., :channels]


@contextmanager
def _fenced(data: NDArray[np.uint8]) -> Iterator[int]:
    """Lends the bytes at an address far from all other memory, so that access beyond the guard zones is a crash."""
    size = (data.size // mmap.PAGESIZE + 1) * mmap.PAGESIZE
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_void_p
    total = ctypes.c_size_t(size + 2 * _FENCE_BYTES)
    start = libc.mmap(None, total, 0, mmap.MAP_PRIVATE | mmap.MAP_ANON, -1, ctypes.c_long(0))
    address = start + _FENCE_BYTES
    try:
        if libc.mprotect(ctypes.c_void_p(address), ctypes.c_size_t(size), mmap.PROT_READ | mmap.PROT_WRITE):
            raise MemoryError(f"cannot map {size} bytes for a kernel's argument")
        ctypes.memmove(address, data.ctypes.data, data.size)
        yield address
        ctypes.memmove(data.ctypes.data, address, data.size)
    finally:
        libc.munmap(ctypes.c_void_p(start), total)
