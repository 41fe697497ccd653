"""Checks a kernel call's arguments against its interface, and gathers its buffers and parameter block."""

import itertools
import math
import numbers
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgpuops.kernels import textures
from wgpuops.kernels.interface import Buffer, Image, Interface, LocalMemory, Record, Value
from wgpuops.kernels.values import dtype_of, from_bytes, lies_as, scalars_in, to_bytes, varying_words
from wgpuops.ops.arguments import integer
from wgpuops.ops.arrays import Array
from wgpuops.ops.assignment import expect_writable, host_target
from wgpuops.ops.creation import astype, narrowed
from wgpuops.ops.dtypes import INT32, UINT32, DType, host_array
from wgpuops.sizes import ceil_div, greatest, round_up, typical, varies

# Pointers to these are how kernels take packed or untyped data.
_UNTYPED = ("int8", "uint8", "uint32")
_TEXEL_BYTES = 16


@dataclass(frozen=True)
class Local:
    """A kernel argument that stands for `nbytes` of workgroup memory."""

    nbytes: int

    def __post_init__(self) -> None:
        integer("Local", "nbytes", self.nbytes, 1)


@dataclass
class Operand:
    """One array as the shader sees it: `size` bytes, `start` bytes into its binding."""

    data: Array | NDArray[Any]
    binding: int
    start: int
    size: int
    writable: bool
    # The caller's array, if the result goes back to one.
    target: Array | NDArray[Any] | None
    # The argument as it was passed.
    given: Any


@dataclass
class Bound:
    params: bytearray
    operands: list[Operand] = field(default_factory=list)
    # Literals for the overrides that size workgroup memory.
    lengths: dict[str, str] = field(default_factory=dict)
    # By offset, the words of `params` that follow a plan's sizes.
    varying: dict[int, int] = field(default_factory=dict)

    def put(self, at: int, *counts: int) -> None:
        struct.pack_into(f"<{len(counts)}I", self.params, at, *typical(counts))
        self.varying |= {at + 4 * place: count for place, count in enumerate(counts) if varies(count)}


def one_per_argument(interface: Interface, given: Sequence[Any]) -> Sequence[Any]:
    """A struct that comes last, such as push constants, may be given as one value or member by member."""
    wanted = interface.arguments
    if has_split_structs(interface):
        given = _members_given(interface.name, [argument.name for argument in wanted], given)
    if len(given) == len(wanted):
        return given
    last = wanted[-1] if wanted else None
    layout = last.layout if isinstance(last, Value) else last.element if isinstance(last, Buffer) else None
    members = [member.name for member in layout.members] if isinstance(layout, Record) else []
    if members and len(given) == len(wanted) - 1 + len(members):
        return [*given[: len(wanted) - 1], dict(zip(members, given[len(wanted) - 1 :], strict=True))]
    names = ", ".join(argument.name for argument in wanted)
    raise TypeError(f"{interface.name}: takes {len(wanted)} arguments ({names}), but was given {len(given)}")


def has_split_structs(interface: Interface) -> bool:
    return any(getattr(argument, "member_at", None) is not None for argument in interface.arguments)


def _members_given(where: str, names: list[str], given: Sequence[Any]) -> Sequence[Any]:
    """One value for each name, if a struct such as that of `a.x` and `a.y` was given whole."""
    groups = {head: list(group) for head, group in itertools.groupby(names, lambda name: name.partition(".")[0])}
    if len(given) != len(groups):
        return given
    values: list[Any] = []
    for (head, group), value in zip(groups.items(), given, strict=True):
        inner = [name.partition(".")[2] for name in group]
        members = list(dict.fromkeys(name.partition(".")[0] for name in inner))
        if group == [head] or (len(group) == 1 and not isinstance(value, Mapping | tuple)):
            values.append(value)
        elif isinstance(value, Mapping) and set(value) == set(members):
            values += _members_given(where, inner, [value[member] for member in members])
        elif isinstance(value, tuple | list) and len(value) == len(members):
            values += _members_given(where, inner, value)
        else:
            raise TypeError(f"{where}: {head} is a struct; pass a dict or a tuple of {', '.join(members)}")
    return values


def alias_groups(interface: Interface, given: Sequence[Any]) -> tuple[tuple[int, ...], ...]:
    """The positions of arguments that are one array, where the kernel writes to it."""
    groups: list[list[int]] = []
    written = set()
    for position, (argument, value) in enumerate(zip(interface.arguments, given, strict=True)):
        if not isinstance(argument, Buffer | Image) or argument.binding is None:
            continue
        if argument.writable:
            written.add(position)
        for group in groups:
            other = given[group[0]]
            if is_same_array(value, other):
                group.append(position)
                break
            both_on_host = isinstance(value, np.ndarray) and isinstance(other, np.ndarray)
            if both_on_host and written & {position, *group} and np.shares_memory(value, other):
                names = f"{interface.arguments[group[0]].name} and {argument.name}"
                raise ValueError(f"{interface.name}: {names} partly overlap and one is written; pass a copy of one")
        else:
            groups.append([position])
    return tuple(tuple(group) for group in groups if len(group) > 1 and written.intersection(group))


def bind(interface: Interface, given: Sequence[Any]) -> Bound:
    bound = Bound(bytearray(interface.parameter_bytes))
    for argument, value in zip(interface.arguments, given, strict=True):
        where = f"{interface.name}: {argument.name}"
        if isinstance(argument, Value):
            data = value_bytes(argument, typical(value), where)
            words = varying_words(value, argument.layout, argument.stored or argument.layout, argument.at or 0, where)
            if argument.at is not None:
                if argument.stored != argument.layout:
                    data = to_bytes(from_bytes(data, argument.layout), argument.stored, where)
                bound.params[argument.at : argument.at + len(data)] = data
                bound.varying |= words
        elif isinstance(argument, LocalMemory):
            if not isinstance(value, Local):
                raise TypeError(f"{where} is workgroup memory; pass wo.Local(nbytes), not a {type(value).__name__}")
            if argument.length_name:
                bound.lengths[argument.length_name] = str(ceil_div(value.nbytes, argument.element_bytes))
        elif argument.binding is not None or value is not None:
            _bind_array(bound, argument, value, where)
    return bound


def value_bytes(argument: Value, value: Any, where: str) -> bytes:
    """The argument as the original lays it out."""
    return to_bytes(value.numpy() if isinstance(value, Array) else value, argument.layout, where)


def buffer_data(argument: Buffer, value: Any, where: str) -> Array | NDArray[Any]:
    """The array whose bytes the kernel is to see."""
    element, scalars = argument.element, scalars_in(argument.element)
    if value is None:
        return np.empty(0, np.uint8)
    if isinstance(value, bytes | bytearray):
        return np.frombuffer(value, np.uint8)
    lists_members = isinstance(element, Record) and len(element.members) > 1 and isinstance(value, list | tuple)
    if isinstance(value, Mapping | np.void) or (
        lists_members and any(isinstance(item, numbers.Real) for item in value)
    ):
        value = [value]
    if isinstance(value, list | tuple) and isinstance(element, Record):
        return np.frombuffer(b"".join(to_bytes(item, element, where) for item in value), np.uint8)
    if isinstance(value, np.ndarray) and value.dtype.names:
        is_spaced_alike = not isinstance(element, Record) or value.size <= 1 or value.itemsize == element.size
        if isinstance(element, Record) and not (is_spaced_alike and lies_as(value.dtype, element)):
            if not argument.writable:
                return buffer_data(argument, list(value.flat), where)
            members = ", ".join(f"{member.name} at {member.offset}" for member in element.members)
            raise TypeError(f"{where} holds structs of {element.size} bytes ({members}), not {value.dtype}")
        return np.ascontiguousarray(value).reshape(-1).view(np.uint8)
    if isinstance(value, int | float | np.generic | Local | textures.Texture):
        raise TypeError(f"{where} is a buffer, but was given a {type(value).__name__}")
    if len(scalars) != 1:
        return _narrowed(value, where, None if any(dtype_of(each).itemsize == 8 for each in scalars) else INT32)
    wanted = dtype_of(min(scalars))
    if scalars == {"bfloat16"}:
        value = value if isinstance(value, Array) else np.asarray(value)
        if value.size and value.dtype.name not in ("bfloat16", "uint16", "int16"):
            raise TypeError(
                f"{where} holds bfloat16, but was given {value.dtype}; pass ml_dtypes' type, or its bits as uint16"
            )
        return value if isinstance(value, Array) else np.ascontiguousarray(value).view(wanted).reshape(-1, 1)
    if isinstance(value, Array):
        value = _narrowed(value, where, wanted if wanted.kind in "iu" and wanted.itemsize < 8 else None)
    else:
        host = np.asarray(value)
        fits_kind = host.dtype.kind == wanted.kind or (host.dtype.kind in "iu" and wanted.kind in "iu")
        if wanted.itemsize == 8 and fits_kind and (host.itemsize == 8 or not argument.writable):
            return np.ascontiguousarray(host, wanted).view(np.uint32)
        is_loose = isinstance(value, list | tuple) and wanted.kind == "f"
        value = host_array(where, value, wanted if is_loose or (host.itemsize == 8 and fits_kind) else None)
    same_integers = value.dtype.itemsize == wanted.itemsize and {value.dtype.kind, wanted.kind} <= set("biu")
    if value.size and value.dtype != wanted and wanted.name not in _UNTYPED and not same_integers:
        raise TypeError(f"{where} holds {wanted}, but was given {value.dtype}; convert it with astype or view")
    return value  # type: ignore[no-any-return]


def _narrowed(value: Any, where: str, dtype: DType | None) -> Array | NDArray[Any]:
    """Python's integers make int64 arrays, which few kernels want."""
    data = value if isinstance(value, Array) else host_array(where, value)
    if dtype is None or data.dtype.itemsize < 8:
        return data
    return narrowed(where, data, dtype) if isinstance(data, Array) else host_array(where, data, dtype)


def _bind_array(bound: Bound, argument: Buffer | Image, value: Any, where: str) -> None:
    if isinstance(argument, Image):
        data, stride = _image_data(argument, value, where), _TEXEL_BYTES
        if argument.size_at is not None:
            bound.put(argument.size_at, *data.shape[-2::-1])
    elif argument.dimensions and argument.binding is None:
        return
    elif argument.dimensions and value is not None:
        texture = textures.as_texture(argument, value, where)
        value = texture.texels
        data, stride = buffer_data(argument, value, where), argument.stride
        sizes = textures.description(argument, texture, data.nbytes, where)
        if argument.texture_at is not None:
            bound.put(argument.texture_at, *sizes)
    else:
        data, stride = buffer_data(argument, value, where), argument.stride
        if argument.present_at is not None:
            bound.put(argument.present_at, int(value is not None))
        if argument.bytes_at is not None:
            bound.put(argument.bytes_at, data.nbytes)
    if argument.binding is None:
        return
    if value is None and getattr(argument, "present_at", None) is None:
        raise TypeError(f"{where} is used by the kernel, so it must be an array, not None")
    target = None
    if argument.writable and data.size:
        if isinstance(value, Array):
            expect_writable(where, value)
        target = value if isinstance(value, Array) else host_target(where, value)
    if round_up(data.nbytes, 16) < stride:
        holds_struct = isinstance(argument, Buffer) and isinstance(argument.element, Record)
        if data.size and (argument.writable or holds_struct or isinstance(data, Array)):
            raise ValueError(f"{where} needs at least {stride} bytes, but was given {data.nbytes}")
        data = np.frombuffer((np.asarray(data).tobytes() if data.size else b"").ljust(stride, b"\0"), np.uint8)

    sharing = [operand for operand in bound.operands if operand.binding == argument.binding]
    if sharing and argument.start_at is None:
        return
    # Pointers to one array must compare equal.
    if twin := next((operand for operand in sharing if is_same_array(operand.given, value)), None):
        bound.put(argument.start_at or 0, twin.start // stride)
        return
    for operand in bound.operands:
        if target is not None and operand.target is not None and is_same_array(target, operand.target):
            raise ValueError(f"{where} is an array that the kernel also writes through another binding")
    start = round_up(greatest(0, *(operand.start + operand.size for operand in sharing)), math.lcm(stride, 16))
    if argument.start_at is not None:
        bound.put(argument.start_at, start // stride)
    size = greatest(stride, round_up(data.nbytes, stride if 16 % stride == 0 else 4))
    bound.operands.append(Operand(data, argument.binding, start, size, argument.writable, target, value))


def _image_data(argument: Image, value: Any, where: str) -> Array | NDArray[Any]:
    data = _narrowed(value, where, UINT32 if argument.scalar == "uint32" else INT32)
    if data.ndim != argument.dimensions + 1 or data.shape[-1] != 4:
        axes = ", ".join(("depth", "height", "width", "4")[-1 - argument.dimensions :])
        raise ValueError(f"{where} is an image of shape ({axes}), but was given shape {data.shape}")
    if data.dtype.name not in (("float32", "float16") if argument.scalar == "float32" else ("int32", "uint32")):
        raise TypeError(f"{where} is an image of {argument.scalar}, but was given {data.dtype}")
    if data.dtype != np.float16:
        return data
    return astype(data, np.float32) if isinstance(data, Array) else data.astype(np.float32)


def is_same_array(first: Any, second: Any) -> bool:
    if first is second:
        return first is not None
    if isinstance(first, Array) and isinstance(second, Array):
        if first._storage is not second._storage:
            return False
        one, other = first._view, second._view
        is_run = one.is_contiguous and other.is_contiguous and one.span == other.span and one.dtype == other.dtype
        return is_run or one == other
    if not isinstance(first, np.ndarray) or not isinstance(second, np.ndarray):
        return False
    alike = first.flags.c_contiguous and second.flags.c_contiguous and first.nbytes == second.nbytes
    return alike and np.may_share_memory(first, second) and first.ctypes.data == second.ctypes.data
