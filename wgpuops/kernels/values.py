"""Python values as the bytes of a kernel's scalars, vectors and structs."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wgpuops.kernels.interface import Layout, Record, Repeated
from wgpuops.sizes import float_bits, pinned, rely_on, round_up, varies

_WHOLE_WORDS = ("int32", "uint32", "int64", "uint64")


def dtype_of(scalar: str) -> np.dtype[Any]:
    """NumPy has no bfloat16, so that is held as its bits."""
    return np.dtype("uint16" if scalar == "bfloat16" else scalar)


def size_of(layout: Layout) -> int:
    if isinstance(layout, str):
        return dtype_of(layout).itemsize
    return layout.size if isinstance(layout, Record) else layout.count * layout.stride


def scalars_in(layout: Layout) -> frozenset[str]:
    if isinstance(layout, str):
        return frozenset([layout])
    if isinstance(layout, Repeated):
        return scalars_in(layout.element)
    return frozenset().union(*(scalars_in(member.layout) for member in layout.members))


def to_bytes(value: Any, layout: Layout, where: str) -> bytes:
    """`value` laid out as `layout`. A struct is a dict, a NumPy record, its members in order, or its own bytes."""
    raw = _raw_bytes(value, layout)
    if raw is not None:
        if not _extent(layout) <= len(raw) <= round_up(size_of(layout), 16):
            raise ValueError(f"{where} takes {size_of(layout)} bytes, but was given {len(raw)}")
        return raw.ljust(size_of(layout), b"\0")[: size_of(layout)]
    block = bytearray(size_of(layout))
    _store(block, 0, layout, value, where)
    return bytes(block)


def varying_words(value: Any, layout: Layout, stored: Layout, at: int, where: str) -> dict[int, int]:
    """By offset, the words of `value` that follow a plan's sizes, once it is laid out as `stored` from `at`."""
    if not varies(value):
        return {}
    parts: list[tuple[Any, Layout, Layout, int]] = []
    if isinstance(layout, Repeated) and isinstance(stored, Repeated):
        items = enumerate(_elements(value, layout, where))
        parts = [(item, layout.element, stored.element, index * stored.stride) for index, item in items]
    elif isinstance(layout, Record) and isinstance(stored, Record):
        members = zip(_members(value, layout, where), layout.members, stored.members, strict=True)
        parts = [(item, own.layout, other.layout, other.offset) for item, own, other in members]
    elif layout == stored == "float32":
        return {at: float_bits(value)}
    elif isinstance(value, int) and layout in _WHOLE_WORDS and stored in _WHOLE_WORDS:
        rely_on(all(np.iinfo(str(each)).min <= value <= np.iinfo(str(each)).max for each in (layout, stored)))
        return {at + offset: value >> 8 * offset for offset in range(0, size_of(stored), 4)}
    else:
        pinned(value)
    found = (varying_words(item, own, other, at + offset, where) for item, own, other, offset in parts)
    return {offset: word for words in found for offset, word in words.items()}


def lies_as(dtype: np.dtype[Any], layout: Layout) -> bool:
    """Whether the members of a NumPy record are where the layout has those of the same name, and of the same type."""
    if isinstance(layout, Repeated):
        while isinstance(layout.element, Repeated):
            layout = layout.element
        return lies_as(dtype.base, layout.element) and dtype.base.itemsize == layout.stride
    if isinstance(layout, str):
        return dtype == dtype_of(layout) or dtype.name == layout
    fields: Mapping[str, Any] = dtype.fields or {}
    named = [(fields[member.name], member) for member in layout.members if member.name in fields]
    return all(field[1] == member.offset and lies_as(field[0], member.layout) for field, member in named)


def from_bytes(data: bytes, layout: Layout, offset: int = 0) -> Any:
    """Nested lists of Python numbers."""
    if isinstance(layout, str):
        value = np.frombuffer(data, dtype_of(layout), 1, offset)
        return ((value.astype(np.uint32) << 16).view(np.float32) if layout == "bfloat16" else value).item()
    if isinstance(layout, Repeated):
        return [from_bytes(data, layout.element, offset + index * layout.stride) for index in range(layout.count)]
    return [from_bytes(data, member.layout, offset + member.offset) for member in layout.members]


def to_scalar(value: Any, scalar: str, where: str) -> np.generic:
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{where} is a single {scalar}, but was given {_describe(value)}")
    if scalar == "bfloat16":
        bits = int(to_scalar(value, "float32", where).view(np.uint32))
        return np.uint16((bits | 0x400000 if value != value else bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
    dtype = np.dtype(scalar)
    if dtype.kind in "iu":
        if not isinstance(value, int) and not float(value).is_integer():
            raise TypeError(f"{where} is an integer, but was given {value!r}")
        if not np.iinfo(dtype).min <= int(value) <= np.iinfo(dtype).max:  # type: ignore[call-overload]
            raise ValueError(f"{where} is {value}, which does not fit in {scalar}")
    elif isinstance(value, int) and value.bit_length() > 1000:
        raise ValueError(f"{where} is too large for {scalar}")
    with np.errstate(over="ignore"):
        converted: np.generic = dtype.type(value)
    return converted


def _raw_bytes(value: Any, layout: Layout) -> bytes | None:
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if not isinstance(layout, Record) or not isinstance(value, np.ndarray | np.void):
        return None
    if value.dtype.names:
        named = {member.name for member in layout.members} <= set(value.dtype.names)
        return None if named else value.tobytes()
    # Hosts fill such blocks as 32-bit words. Any other array lists the members.
    holds_words = value.dtype.kind in "iu" and value.dtype.itemsize <= 4
    return value.tobytes() if holds_words or scalars_in(layout) == {value.dtype.name} else None


def _extent(layout: Layout) -> int:
    """The size without trailing padding."""
    if isinstance(layout, Repeated):
        return layout.count and (layout.count - 1) * layout.stride + _extent(layout.element)
    if isinstance(layout, Record):
        return max((member.offset + _extent(member.layout) for member in layout.members), default=0)
    return size_of(layout)


def _store(block: bytearray, offset: int, layout: Layout, value: Any, where: str) -> None:
    if isinstance(layout, str):
        data = to_scalar(value, layout, where).tobytes()
        block[offset : offset + len(data)] = data
    elif isinstance(layout, Repeated):
        for index, item in enumerate(_elements(value, layout, where)):
            _store(block, offset + index * layout.stride, layout.element, item, f"{where}[{index}]")
    else:
        for member, item in zip(layout.members, _members(value, layout, where), strict=True):
            _store(block, offset + member.offset, member.layout, item, f"{where}.{member.name}")


def _elements(value: Any, layout: Repeated, where: str) -> Sequence[Any]:
    if isinstance(value, np.void) and value.dtype.names:
        value = value.tolist()
    if _is_sequence(value):
        if len(value) == layout.count:
            return list(value)
        if isinstance(layout.element, Repeated) and len(value) == layout.count * layout.element.count:
            return list(np.reshape(value, (layout.count, -1)))
    raise TypeError(f"{where} has {layout.count} elements, but was given {_describe(value)}")


def _members(value: Any, layout: Record, where: str) -> Sequence[Any]:
    names = [member.name for member in layout.members]
    if isinstance(value, np.ndarray | np.void) and value.dtype.names and value.size == 1:
        record = np.asarray(value).reshape(())
        value = {name: record[name] for name in names if name in value.dtype.names}
    if isinstance(value, Mapping):
        unknown, missing = [key for key in value if key not in names], [name for name in names if name not in value]
        if unknown or missing:
            problem = f"has no member {unknown[0]!r}" if unknown else f"needs a value for {', '.join(missing)}"
            raise TypeError(f"{where} {problem}; its members are {', '.join(names)}")
        return [value[name] for name in names]
    if _is_sequence(value) and len(value) == len(names):
        return list(value)
    if len(names) == 1:
        return [value]
    raise TypeError(f"{where} is a struct of {', '.join(names)}, but was given {_describe(value)}")


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}"
    return f"{len(value)} values" if _is_sequence(value) else f"a {type(value).__name__}"
