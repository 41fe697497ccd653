"""What both CUDA backends do with a call: the C++ that describes its arguments, and their bytes."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from wgpuops.crosscheck.backends.arguments import (
    GUARD_BYTES,
    Buffers,
    Guarded,
    Layout,
    LayoutEvent,
    is_array,
    layouts_from,
    pack,
)
from wgpuops.crosscheck.backends.cuda_source import DeviceCode, is_double
from wgpuops.crosscheck.backends.interface import Call, KernelFailure, LocalMemory, Outcome, Texture

# As in describe.h.
MAX_EVENTS = 1 << 16
# In the order of cudaTextureAddressMode.
ADDRESS_MODES = ("wrap", "clamp", "mirror", "border")
# How the names in cuda_fp8.h start.
TINY_FLOATS = ("__nv_fp8", "__nv_cvt")
_COMPLEX = re.compile(r"(make_)?cu(C|FloatComplex)")
_HALF_TYPES = frozenset({"half", "half2", "nv_half", "nv_half2", "nv_bfloat16", "nv_bfloat162"})


class Described(NamedTuple):
    """What the compiler says of a parameter or a variable."""

    is_pointer: bool
    size: int
    layout: Layout
    """For a pointer or an array, that of its elements."""


class TextureUse(NamedTuple):
    is_surface: bool
    is_layered: bool
    is_fetched: bool
    """Whether it is plain memory, read by index."""


class Memory(Protocol):
    """Where a backend runs kernels. What it is given is brought up to date when the call has ended."""

    def place(self, guarded: Guarded) -> int:
        """The array's address."""

    def texture(self, texture: Texture, use: TextureUse) -> int:
        """Its handle."""

    def variable(self, number: int, contents: NDArray[np.uint8]) -> None: ...


def spelt_for(call: Call, words: Iterable[str]) -> list[str]:
    if call.probe == "unfused":
        return ["shim_unfused" if word in ("fma", "fmaf", "__fmaf_rn", "__fmaf_ieee_rn") else word for word in words]
    if call.probe != "floats":
        return list(words)
    return [f"{word}f" if is_double(word) else word for word in words]


def translation_unit(code: DeviceCode, words: Sequence[str], variables: Sequence[str], header: str) -> str:
    """The device code in these words. `shim_kernel` points at the kernel, and `shim_describe` lists its types."""
    used = set(code.tokens.words) | set(re.findall(r"\w+", code.address))
    needs = {
        "HALVES": any(word in _HALF_TYPES or (word[:2] == "__" and ("half" in word or "bf" in word)) for word in used),
        "TEXTURES": not used.isdisjoint(("cudaTextureObject_t", "cudaSurfaceObject_t")),
        "TINY_FLOATS": any(word.startswith(TINY_FLOATS) for word in used),
        "COMPLEX": any(map(_COMPLEX.match, used)),
        "GROUPS": "cooperative_groups" in used,
    }
    members = "".join(
        f"    if constexpr (requires {{ shim::field(&T::{name}); }}) describe({number}, value.{name});\n"
        for number, name in enumerate(code.members, 1)
    )
    return (
        "".join(f"#define SHIM_{name}\n" for name, is_needed in needs.items() if is_needed)
        + f'#include "{header}"\n'
        + "".join(map(str.__add__, code.tokens.gaps, words))
        + '\n#line 1 "harness"\n'
        f"constexpr auto shim_kernel = {code.address};\n"
        f"template <class T> __device__ void shim::Describer::members(const T& value) {{\n{members}}}\n"
        'extern "C" SHIM_ENTRY void shim_describe(int* shim_events) {\n'
        "    shim::Describer shim_describer{shim_events};\n"
        "    shim_describer.parameters(decltype(shim_kernel)());\n"
        + "".join(f"    shim_describer.variable<decltype({name})>();\n" for name in variables)
        + "}\n"
    )


def described_by(events: NDArray[np.int32], code: DeviceCode) -> list[Described]:
    """Reads what `shim_describe` wrote: a count, then four numbers for each event."""
    if (count := events[0]) >= MAX_EVENTS:
        raise KernelFailure(f"the structs that the kernel takes hold more than {MAX_EVENTS:,} numbers")
    names = "", *code.members
    rows = events[4 : 4 + 4 * count].reshape(-1, 4).tolist()
    parts = [LayoutEvent(chr(kind), names[member], offset, size) for kind, member, offset, size in rows]
    starts = [part for part in parts if part.kind in "*="]
    layouts = layouts_from(part for part in parts if part.kind not in "*=")
    return [Described(start.kind == "*", start.size, layout) for start, layout in zip(starts, layouts, strict=True)]


def shared_bytes_of(call: Call) -> int:
    last = call.arguments[-1] if call.arguments else None
    return last.nbytes if isinstance(last, LocalMemory) else 0


class Binder:
    """Turns one call's arguments into what the kernel takes. Afterwards, `outcome` has its arrays."""

    def __init__(self, call: Call, code: DeviceCode) -> None:
        if call.constants:
            raise ValueError("CUDA has no specialisation constants; use macros or template arguments")
        self._call, self._code, self.buffers = call, code, Buffers(call)
        self._variables: list[tuple[Guarded, NDArray[np.uint8]]] = []

    def bind(self, described: Sequence[Described], memory: Memory) -> list[NDArray[np.uint8]]:
        """Each parameter's bytes."""
        call, count = self._call, len(described) - len(self._call.variables)
        own = self._code.parameters
        names = [*(own if len(own) == count else (f"argument {n}" for n in range(count))), *call.variables]
        positions = range(len(call.arguments) - bool(shared_bytes_of(call)))
        structs = itertools.groupby(positions, lambda at: call.members.get(at, str(at)).partition(".")[0])
        groups = [list(group) for _, group in structs]
        if len(groups) != len(names):
            raise TypeError(f"{call.kernel} takes {len(names)} arguments ({', '.join(names)}), not {len(groups)}")
        values = []
        for number, (name, each, group) in enumerate(zip(names, described, groups, strict=True)):
            position, given = group[0], call.arguments[group[0]]
            if number >= count and is_array(given):
                array, contents = self.buffers.guard(position, name, each.layout), np.zeros(each.size, np.uint8)
                size = min(array.nbytes, each.size)
                contents[:size] = array.block[GUARD_BYTES:][:size]
                self._variables.append((array, contents[:size]))
            elif position in call.members:
                contents = pack(name, self._struct(group, memory), each.layout, each.size)
            elif each.is_pointer:
                contents = pointer_to(self._address(position, name, each, memory))
            else:
                value = self._handle(position, name, memory) if isinstance(given, Texture) else given
                contents = pack(name, value, each.layout, each.size)
            if number < count:
                values.append(contents)
            else:
                memory.variable(number - count, contents)
        return values

    def outcome(self, backend: str, finding: str | None = None) -> Outcome:
        for array, contents in self._variables:
            array.block[GUARD_BYTES:][: contents.size] = contents
        outcome = self.buffers.outcome(backend, finding)
        return dataclasses.replace(outcome, uses_double=self._code.uses_double, is_apart=True)

    def _address(self, position: int, name: str, target: Described, memory: Memory) -> int:
        given = self._call.arguments[position]
        if given is None:
            return 0
        if is_array(given):
            return memory.place(self.buffers.guard(position, name, target.layout))
        return memory.place(Guarded(name, pack(name, given, target.layout, target.size), 0))

    def _struct(self, positions: Sequence[int], memory: Memory) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for position in positions:
            name, given = self._call.members[position], self._call.arguments[position]
            _, *path, last = name.split(".")
            if isinstance(given, Texture):
                given = self._handle(position, last, memory)
            elif given is None or is_array(given):
                given = self._address(position, name, Described(True, 0, []), memory)
            functools.reduce(lambda outer, part: outer.setdefault(part, {}), path, fields)[last] = given
        return fields

    def _handle(self, position: int, name: str, memory: Memory) -> int:
        """Both kinds of object are plain integers to the compiler, so the source's words must tell them apart."""
        texture, words = self._call.arguments[position], self._code.tokens.words
        axes = texture.texels.ndim - 1
        is_surface = ("cudaSurfaceObject_t", name) in itertools.pairwise(words)
        layered = f"{'surf' if is_surface else 'tex'}{axes - 1}DLayered"
        use = TextureUse(
            is_surface=is_surface,
            is_layered=any(word.startswith(layered) for word in words),
            is_fetched=axes == 1 and "tex1Dfetch" in words,
        )
        self.buffers.images[position] = texels = np.array(texture.texels, order="C")
        return memory.texture(texture._replace(texels=texels), use)


def pointer_to(address: int) -> NDArray[np.uint8]:
    return np.array([address], np.uint64).view(np.uint8)
