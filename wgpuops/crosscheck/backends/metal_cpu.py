"""Metal compiled as C++ by clang and run on the CPU. This checks a kernel's logic, not Apple's compiler."""

import ctypes
import difflib
import functools
import itertools
import math
import mmap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgpuops.crosscheck.backends.arguments import (
    BFLOAT,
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
from wgpuops.crosscheck.backends.clang import SHIM, Clang
from wgpuops.crosscheck.backends.interface import Call, KernelFailure, LocalMemory, Outcome, Program
from wgpuops.crosscheck.backends.metal_cpp import MetalLibrary
from wgpuops.crosscheck.backends.metal_kernels import BUILTINS, RESOURCES, Parameter

MAX_GROUP_THREADS = 1024

# The shim is always included, so these are empty.
_HEADERS = (
    "metal_stdlib", "metal_array", "metal_atomic", "metal_common", "metal_compute", "metal_geometric", "metal_graphics",
    "metal_integer", "metal_limits", "metal_math", "metal_matrix", "metal_numeric", "metal_pack", "metal_quadgroup",
    "metal_relational", "metal_simdgroup", "metal_simdgroup_matrix", "metal_texture", "metal_type_traits",
    "metal_types", "metal_uniform", "metal_utility", "simd/simd.h",
)  # fmt: skip
_PROBE_FLAGS = {
    "memory": ("-ftrivial-auto-var-init=pattern",),
    "watch": ("-fsanitize=thread,array-bounds,float-cast-overflow", "-fno-sanitize-link-runtime"),
}
# Below this many threads, optimising takes longer than it saves.
_OPTIMISE_FROM_THREADS = 1 << 15
_FENCE_BYTES = 1 << 28
_KERNELS_NAMED = 12
_Report = ctypes.CFUNCTYPE(None, ctypes.c_char, ctypes.c_char_p, ctypes.c_long, ctypes.c_long)
_AskConstant = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_char_p, ctypes.c_int, ctypes.POINTER(ctypes.c_long), ctypes.POINTER(ctypes.c_double)
)
_Extent = ctypes.c_uint * 3


class _Texture(ctypes.Structure):
    _fields_ = (("pixels", ctypes.c_void_p), ("size", _Extent))


class _Memory(ctypes.Structure):
    _fields_ = (
        ("start", ctypes.c_void_p),
        ("size", ctypes.c_ulong),
        ("name", ctypes.c_char_p),
        ("is_shared", ctypes.c_int),
    )


class _Dispatch(ctypes.Structure):
    _fields_ = (
        ("kernel", ctypes.c_void_p),
        ("arguments", ctypes.POINTER(ctypes.c_void_p)),
        ("memories", ctypes.POINTER(_Memory)),
        ("memory_count", ctypes.c_uint),
        ("groups", _Extent),
        ("size", _Extent),
        ("backwards", ctypes.c_int),
        ("filling", ctypes.c_int),
        ("watched", ctypes.c_int),
    )


@dataclass
class _Described:
    """What the compiler says of a parameter: the size and layout of what it points at, and its attribute's index."""

    size: int
    layout: Layout
    texture_axes: int = 0
    index: int = -1


class MetalOnCpu:
    def __init__(self, scratch: Path, clang: str | None = None, flags: Sequence[str] = ()) -> None:
        self._clang, self._scratch = Clang(scratch, clang, flags), scratch
        self.name = f"Metal as C++ on the CPU (clang {self._clang.version})"
        self._read = functools.lru_cache(16)(self._rewrite)
        self._header = functools.lru_cache(16)(self._precompile)
        self._binary = functools.lru_cache(256)(self._compile)
        for header in _HEADERS:
            (scratch / header).parent.mkdir(exist_ok=True)
            (scratch / header).touch()

    def run(self, program: Program, call: Call) -> Outcome:
        library = self._read(program)
        if call.kernel not in library.kernels:
            self._header(program, ())  # If the source does not compile, that is the likelier cause.
        names = _compiled_together(program, library, call.kernel)
        workgroup = call.workgroup or (1, 1, 1)
        if math.prod(workgroup) > MAX_GROUP_THREADS:
            raise ValueError(f"a Metal threadgroup has at most {MAX_GROUP_THREADS} threads, not {workgroup}")
        # The scheduler tells where diverged lanes meet again from the order of the code, which optimising changes.
        optimises = math.prod(call.grid) >= _OPTIMISE_FROM_THREADS and not library.uses_simd and not call.probe
        flags = ("-O1",) if optimises else _PROBE_FLAGS.get(call.probe or "", ())
        names = (call.kernel,) if flags else names
        number, buffers, scheduler = names.index(call.kernel), Buffers(call), self._clang.scheduler
        finding = (ctypes.c_char * 512).in_dll(scheduler, "shim_finding")
        finding.value = b""
        with ExitStack() as memory:
            code = memory.enter_context(self._loaded(self._binary(program, names, flags), call.constants))
            described = _describe(code[f"shim_describe_{number}"])
            slots, memories = self._bind(library.kernels[call.kernel].parameters, described, call, buffers, memory)
            dispatch = _Dispatch(
                ctypes.cast(code[f"shim_run_{number}"], ctypes.c_void_p),
                (ctypes.c_void_p * len(slots))(*slots),
                (_Memory * len(memories))(*memories),
                len(memories),
                _Extent(*call.groups(workgroup)),
                _Extent(*workgroup),
                backwards=call.probe == "order",
                filling=0xFF if call.probe == "memory" else 0,
                watched=call.probe == "watch",
            )
            scheduler.shim_dispatch(ctypes.byref(dispatch))
        return buffers.outcome(self.name, finding.value.decode(errors="replace") if call.probe == "watch" else None)

    def _rewrite(self, program: Program) -> MetalLibrary:
        includes = [f"-I{folder}" for folder in (*program.include_dirs, self._scratch)]
        flags = "-E", "-xc++", "-std=c++17", "-nostdinc", "-undef", "-include", SHIM / "macros.h"
        return MetalLibrary(self._clang.run(program.name, *flags, *includes, "-", text=program.text_with_defines()))

    def _precompile(self, program: Program, flags: tuple[str, ...]) -> Path:
        return self._clang.precompile(program.name, self._read(program).header, flags)

    def _compile(self, program: Program, names: tuple[str, ...], flags: tuple[str, ...]) -> Path:
        library = self._read(program)
        if len(names) == len(library.kernels):
            return self._clang.library(program.name, library.header + library.exports(names), flags)
        header = self._header(program, flags)
        return self._clang.library(program.name, library.exports(names), (*flags, "-include-pch", header))

    @contextmanager
    def _loaded(self, binary: Path, constants: Mapping[str | int, float]) -> Iterator[ctypes.CDLL]:
        """The library asks for its function constants as it loads, so it is loaded for each call."""
        unused = set(constants)

        def answer(name: bytes, index: int, whole: Any, real: Any) -> bool:
            key = name.decode() if name.decode() in constants else index
            if key in constants:
                unused.discard(key)
                real[0] = value = constants[key]
                whole[0] = int(value) if math.isfinite(value) else 0
            return key in constants

        callback = _AskConstant(answer)
        pointer = ctypes.c_void_p.in_dll(self._clang.scheduler, "shim_constant")
        pointer.value = ctypes.cast(callback, ctypes.c_void_p).value
        code = ctypes.CDLL(str(binary))
        try:
            if unused:
                raise ValueError(f"the source has no function constant {', '.join(map(repr, unused))}")
            yield code
        finally:
            ctypes.CDLL(None).dlclose(ctypes.c_void_p(code._handle))

    def _bind(
        self,
        parameters: tuple[Parameter, ...],
        described: list[_Described],
        call: Call,
        buffers: Buffers,
        memory: ExitStack,
    ) -> tuple[list[int], list[_Memory]]:
        """Each parameter's address, and the arrays among them. Leaving `memory` copies the results into `buffers`."""
        order = _argument_order(parameters, described)
        check_count(call, [parameters[index].name for index in order])
        builtins = ctypes.addressof(ctypes.c_uint.in_dll(self._clang.scheduler, "shim_builtins"))
        placed: dict[Guarded, _Memory] = {}

        def place(guarded: Guarded, is_shared: bool) -> int:
            if guarded not in placed:
                start = memory.enter_context(_fenced(guarded.block)) + GUARD_BYTES
                placed[guarded] = _Memory(start, guarded.nbytes, guarded.name.encode(), is_shared)
            return int(placed[guarded].start)

        slots = []
        for index, ((name, kind, _), pointee) in enumerate(zip(parameters, described, strict=True)):
            if kind in BUILTINS:
                slots.append(builtins + ctypes.sizeof(_Extent) * BUILTINS.index(kind))
                continue
            if kind not in RESOURCES:
                raise KernelFailure(f"{call.kernel}: the CPU backend for Metal cannot supply [[{kind}]] for {name}")
            position = order.index(index)
            argument = call.arguments[position]
            if kind == "threadgroup":
                if not isinstance(argument, LocalMemory):
                    raise TypeError(f"{name} is threadgroup memory, so it takes wo.Local(nbytes)")
                slots.append(place(buffers.local(position, name), is_shared=True))
            elif kind == "texture":
                pixels = buffers.image(position, name, pointee.texture_axes)
                slots.append(memory.enter_context(_texture(pixels, next(scalars(pointee.layout)).dtype)))
            elif is_array(argument):
                slots.append(place(buffers.guard(position, name, pointee.layout), is_shared=False))
            else:
                slots.append(memory.enter_context(_fenced(pack(name, argument, pointee.layout, pointee.size))))
        return slots, list(placed.values())


def _compiled_together(program: Program, library: MetalLibrary, name: str) -> tuple[str, ...]:
    """Plain kernels share one compilation. A library may have thousands of instances, so each has its own."""
    if name not in library.kernels:
        known = difflib.get_close_matches(name, library.kernels, _KERNELS_NAMED, cutoff=0)
        more = f" and {len(library.kernels) - len(known)} more" * (len(known) < len(library.kernels))
        raise ValueError(f"{program.name} has no kernel {name!r}; it has {', '.join(known) or 'none'}{more}")
    if library.kernels[name].type:
        return (name,)
    return tuple(other for other, kernel in library.kernels.items() if not kernel.type)


def _describe(describe: Any) -> list[_Described]:
    """Reads the events that harness.h reports."""
    described: list[_Described] = []
    indices: list[int] = []
    layouts: list[Layout] = []
    open_parts: list[Any] = [layouts]

    def report(event: bytes, name: bytes, offset: int, size: int) -> None:
        if event == b"p":
            described.append(_Described(size, []))
        elif event == b"t":
            described[-1].texture_axes = size
        elif event == b"s":
            indices.append(offset)
        elif event == b")":
            open_parts.pop()
        else:
            part: Layout = {} if event == b"{" else []
            if event not in b"{[":
                part = Scalar(offset, BFLOAT if event == b"V" else np.dtype(f"{event.decode()}{size}"))
            if name:
                open_parts[-1][name.decode()] = part
            else:
                open_parts[-1].append(part)
            if not isinstance(part, Scalar):
                open_parts.append(part)

    describe(_Report(report))
    for each, layout, index in zip(described, layouts, indices, strict=True):
        each.layout, each.index = layout, index
    return described


def _argument_order(parameters: tuple[Parameter, ...], described: list[_Described]) -> list[int]:
    """The parameters that the caller supplies: buffers by index, then textures, then threadgroup memory."""
    order = []
    for kind in RESOURCES:
        indices = {place: described[place].index for place, each in enumerate(parameters) if each.kind == kind}
        # As in Metal, a resource without an index takes the first that is free.
        free = itertools.filterfalse(set(indices.values()).__contains__, itertools.count())
        numbered = [(next(free) if index < 0 else index, place) for place, index in indices.items()]
        order += [place for _, place in sorted(numbered)]
    return order


@contextmanager
def _texture(pixels: NDArray[Any], dtype: np.dtype[Any]) -> Iterator[int]:
    *extent, channels = pixels.shape
    stored = np.empty((*extent, 4), dtype)
    stored[:] = (0, 0, 0, 1)
    stored[..., :channels] = pixels
    texture = _Texture(stored.ctypes.data, _Extent(*[*extent[::-1], 1, 1][:3]))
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
