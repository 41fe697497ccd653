"""What both CUDA backends do with a call: the C++ that describes its arguments, and their bytes."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgpuops.crosscheck.backends.arguments import (
    GUARD_BYTES,
    Buffers,
    Guarded,
    Layout,
    LayoutEvent,
    check_count,
    is_array,
    layouts_from,
    pack,
)
from wgpuops.crosscheck.backends.cuda_source import DeviceCode, is_double
from wgpuops.crosscheck.backends.interface import Call, KernelFailure, LocalMemory

# As in describe.h.
MAX_EVENTS = 1 << 16
_HALF_TYPES = frozenset({"half", "half2", "nv_bfloat16", "nv_bfloat162"})


class Described(NamedTuple):
    """What the compiler says of a parameter or a variable."""

    is_pointer: bool
    size: int
    layout: Layout
    """For a pointer or an array, that of its elements."""


class Arguments(NamedTuple):
    parameters: list[Guarded | NDArray[np.uint8]]
    """An array to point at, or a value's bytes."""
    variables: list["Variable"]
    shared_bytes: int


class Variable(NamedTuple):
    contents: NDArray[np.uint8]
    """As many bytes as it is declared with."""
    array: Guarded | None

    def give_back(self) -> None:
        if self.array is not None:
            size = min(self.array.nbytes, self.contents.size)
            self.array.block[GUARD_BYTES : GUARD_BYTES + size] = self.contents[:size]


def spelt_for(call: Call, words: Iterable[str]) -> list[str]:
    if call.probe != "floats":
        return list(words)
    return [f"{word}f" if is_double(word) else word for word in words]


def translation_unit(code: DeviceCode, words: Sequence[str], variables: Sequence[str], header: str) -> str:
    """The device code in these words. `shim_kernel` points at the kernel, and `shim_describe` lists its types."""
    used = set(code.tokens.words) | set(re.findall(r"\w+", code.address))
    needs = {
        "HALVES": any(word in _HALF_TYPES or (word[:2] == "__" and ("half" in word or "bf" in word)) for word in used),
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


def arguments_of(call: Call, code: DeviceCode, described: Sequence[Described], buffers: Buffers) -> Arguments:
    if call.constants:
        raise ValueError("CUDA has no specialisation constants; use macros or template arguments")
    count = len(described) - len(call.variables)
    own = code.parameters if len(code.parameters) == count else [f"argument {number}" for number in range(count)]
    last = call.arguments[-1] if call.arguments else None
    shared_bytes = last.nbytes if isinstance(last, LocalMemory) else 0
    names = [*own, *call.variables]
    check_count(call, [*names, "its dynamic shared memory"] if shared_bytes else names)
    arguments = Arguments([], [], shared_bytes)
    for position, (name, each, value) in enumerate(zip(names, described, call.arguments, strict=False)):
        if position >= count:
            contents = np.zeros(each.size, np.uint8)
            array = buffers.guard(position, name, each.layout) if is_array(value) else None
            given = pack(name, value, each.layout) if array is None else array.block[GUARD_BYTES:][: array.nbytes]
            contents[: given.size] = given[: each.size]
            arguments.variables.append(Variable(contents, array))
        elif not each.is_pointer:
            arguments.parameters.append(pack(name, value, each.layout, each.size))
        elif value is None or (is_array(value) and not value.size):
            arguments.parameters.append(np.zeros(8, np.uint8))
        elif is_array(value):
            arguments.parameters.append(buffers.guard(position, name, each.layout))
        else:
            packed = pack(name, value, each.layout, each.size)
            arguments.parameters.append(Guarded(name, packed, 0))
    return arguments


def pointer_to(address: int) -> NDArray[np.uint8]:
    return np.array([address], np.uint64).view(np.uint8)
