"""How a kernel is called, as plain data: its arguments, and where each one goes in the WGSL.

Storage buffers are `@group(0) @binding(0)` upwards, with no gaps. Everything passed by value lives in one uniform
bound after them, the *parameter block*. Fields whose name ends in `_at` are byte offsets into that block.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Repeated:
    """An array or vector. A matrix is an array of column vectors."""

    element: "Layout"
    count: int
    stride: int


@dataclass(frozen=True)
class Member:
    name: str
    offset: int
    layout: "Layout"


@dataclass(frozen=True)
class Record:
    members: tuple[Member, ...]
    size: int


# A scalar is NumPy's name for it: "float32", "float16", "int32", "uint8", "int64", "bool" and so on.
Layout = str | Repeated | Record


@dataclass(frozen=True)
class Buffer:
    """A pointer, or a GLSL storage block. The shader sees the caller's bytes unchanged."""

    name: str
    # What the original points to, in the original's layout; "uint8" for void.
    element: Layout
    # None if the kernel never touches it.
    binding: int | None
    # Whether the shader declares the binding `read_write`.
    writable: bool
    # The binding's size is rounded up to a multiple of this: the stride of the WGSL array.
    stride: int = 4
    # Set when several buffers lie end to end in one binding: a u32, this one's start in strides.
    start_at: int | None = None
    # Set when the kernel asks for its length: a u32, the array's size before any rounding.
    bytes_at: int | None = None
    # The full name of the CUDA `__device__` or `__constant__` variable that this is, if it is no parameter.
    symbol: str | None = None
    # The original takes one element by value, which a uniform could not hold.
    by_value: bool = False
    # A struct that holds pointers is passed as its members, named as in `matrix.rows`. This is the offset of one.
    member_at: int | None = None
    # Set when the kernel tests for a null pointer: a u32, which is 1 unless the caller passes None.
    present_at: int | None = None
    # Set for a CUDA texture or surface: its axes, and the vec4<i32> that `textures.description` gives.
    dimensions: int = 0
    texture_at: int | None = None


@dataclass(frozen=True)
class Image:
    """An image of shape ([depth,] [height,] width, 4), held in a storage buffer of 4-vectors of `scalar`."""

    name: str
    dimensions: int
    scalar: Literal["float32", "int32", "uint32"]
    binding: int | None
    writable: bool
    # One i32 for each dimension: width, height, depth.
    size_at: int | None
    start_at: int | None = None


@dataclass(frozen=True)
class Value:
    """A scalar, vector or struct that is passed by value or constant reference, or a block of push constants."""

    name: str
    # As the original lays it out.
    layout: Layout
    # As the parameter block holds it: the same tree, but offsets, strides and scalar types may differ.
    stored: Layout
    # None if the kernel never reads it.
    at: int | None
    # As for a buffer.
    symbol: str | None = None
    member_at: int | None = None


@dataclass(frozen=True)
class LocalMemory:
    """Workgroup memory that the caller sizes with `Local`. The WGSL array has `length_name` elements."""

    name: str
    # The size of an element in the original, and in the WGSL.
    element_bytes: int
    stride: int
    length_name: str | None


Argument = Buffer | Image | Value | LocalMemory


@dataclass(frozen=True)
class Constant:
    """A specialisation or function constant: `override wgsl_name: T = default;`, or the same with `const`."""

    name: str
    id: int | None
    scalar: str
    wgsl_name: str | None
    # The original gives it no default.
    required: bool = False
    # Its value shapes the WGSL, so setting it takes another translation.
    baked: bool = False


@dataclass(frozen=True)
class Interface:
    name: str
    entry_point: str
    # In the order in which the original takes them.
    arguments: tuple[Argument, ...]
    parameter_bytes: int = 0
    constants: tuple[Constant, ...] = ()
    # For each axis, the size that the source fixes, or the name of the u32 override that takes the caller's.
    workgroup: tuple[int | str, int | str, int | str] = (1, 1, 1)
    # What the source asks for when the caller may choose but does not.
    default_workgroup: tuple[int, int, int] | None = None
    # Workgroup memory of fixed size.
    workgroup_bytes: int = 0
    features: tuple[Literal["f16", "subgroups"], ...] = ()
    # A grid with more workgroups on an axis than WebGPU allows is run in parts. These two are vec3<u32>: the
    # workgroups in the whole grid, and the first of this part, which the shader adds to its built-in ids.
    group_count_at: int | None = None
    first_group_at: int | None = None
    # A u32: how many axes the caller's grid has.
    axes_at: int | None = None

    def to_json(self) -> dict[str, Any]:
        return {"version": FORMAT_VERSION, **_encode(self)}

    @staticmethod
    def from_json(data: dict[str, Any]) -> "Interface":
        fields = dict(data)
        version = fields.pop("version", None)
        if version != FORMAT_VERSION:
            raise ValueError(f"this kernel description has version {version}; wgpuops reads version {FORMAT_VERSION}")
        try:
            interface: Interface = _decode(fields)
        except (KeyError, TypeError) as error:
            raise ValueError(f"this is not a kernel description: {error}") from error
        return interface


_KINDS: dict[str, type] = {
    kind.__name__: kind for kind in (Repeated, Member, Record, Buffer, Image, Value, LocalMemory, Constant, Interface)
}


def _encode(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        fields = {field.name: _encode(getattr(value, field.name)) for field in dataclasses.fields(value)}
        return {"kind": type(value).__name__, **fields}
    return [_encode(item) for item in value] if isinstance(value, tuple) else value


def _decode(value: Any) -> Any:
    if isinstance(value, dict):
        return _KINDS[value["kind"]](**{key: _decode(item) for key, item in value.items() if key != "kind"})
    return tuple(_decode(item) for item in value) if isinstance(value, list) else value
