"""Launches once they are tied to a device's objects, ready to encode."""

from typing import Any, NamedTuple, TypeAlias

# A cffi pointer to a wgpu object, which lives as long as the pointer does.
Handle: TypeAlias = Any
# Buffer, offset, size.
Range: TypeAlias = tuple[Handle, int, int]
# Source, its offset, target, its offset, size.
Copy: TypeAlias = tuple[Handle, int, Handle, int, int]


class Command(NamedTuple):
    pipeline: Handle
    group: Handle
    x: int
    y: int
    z: int
    work: int
    buffers: tuple[Handle, ...]
