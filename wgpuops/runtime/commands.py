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


class Run(NamedTuple):
    """Commands that are queued together, with the totals of their work and their buffers."""

    commands: list[Command]
    work: int
    buffers: set[Handle]

    @classmethod
    def of(cls, commands: list[Command]) -> "Run":
        buffers = {buffer for command in commands for buffer in command.buffers}
        return cls(commands, sum(command.work for command in commands), buffers)
