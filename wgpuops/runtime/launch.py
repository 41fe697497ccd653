"""Work for a GPU as plain data. Nothing here needs a device."""

import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

MAX_GRID = 65_535
# A library grid that follows the sizes is folded at this width. Surplus workgroups, up to it, then do nothing.
VARYING_COLUMNS = 4096
# A GPU does about this many operations in the time that it moves a byte.
WORK_PER_BYTE = 8
# Whatever runs a launch that has a `fault` puts the record for it after the other buffers.
FAULT_SLOT = -1
FAULT_BYTES = 32


class Shader(NamedTuple):
    label: str
    source: str
    entry_point: str = "main"
    # Only the library's own shaders may run without the compiler's bounds checks.
    trusted: bool = False
    # Its buffers' layouts depend on @align or @size, which the OpenGL backend ignores.
    custom_layout: bool = False
    # Its last binding is the runtime's own; see `Launch.watched`.
    is_watched: bool = False
    # A width, and the same shader for a device whose subgroups are all exactly that wide.
    with_subgroups: tuple[int, str] | None = None


class Binding(NamedTuple):
    """A byte range of the buffer that fills `slot`. Buffers are allocated in multiples of 16 bytes."""

    slot: int
    offset: int
    size: int
    writable: bool


class Fault(NamedTuple):
    """The message for a bad value that a shader may find. The value goes between its parts, and the limit last."""

    before: str
    after: str

    @property
    def code(self) -> int:
        return zlib.crc32(repr(self).encode()) or 1

    def message(self, value: int, limit: int) -> str:
        return f"{self.before}{value}{self.after}{limit}"


class Reads:
    """Where a library shader reads its parameters, so that values can be written in their place.

    `pieces` is its text, cut at each read of an integer, with that parameter's name between each two.
    """

    def __init__(self, pieces: Sequence[str], declaration: str, *, has_floats: bool) -> None:
        self.pieces = pieces
        self.declaration = declaration
        self.has_floats = has_floats


@dataclass(frozen=True, eq=False)
class Launch:
    """One dispatch. Binding i is `@group(0) @binding(i)`; `params`, unless empty, is a uniform bound after them.

    They are 32-bit words by name, in order, or the block that a user's kernel has laid out for itself.
    """

    shader: Shader
    bindings: tuple[Binding, ...]
    params: dict[str, int] | bytes
    grid: tuple[int, int, int]
    flops: int = 0
    # For a driver that may cut loops short or skip a dispatch: the shader with one more binding, which says if it did.
    watched: Shader | None = None
    fault: Fault | None = None
    reads: Reads | None = None
    # The slot and offset of a uniform buffer that holds the parameters instead, and is rewritten between runs.
    params_at: tuple[int, int] | None = None

    @property
    def words(self) -> tuple[int, ...]:
        """The parameters, padded to whole vectors."""
        params = self.params
        if isinstance(params, bytes):
            padded = params + bytes(-len(params) % 16)
            return struct.unpack(f"<{len(padded) // 4}I", padded)
        return (*params.values(), *[0] * (-len(params) % 4))

    @property
    def packed(self) -> bytes:
        if isinstance(self.params, bytes):
            return self.params
        # Negative strides and offsets wrap, and so does the arithmetic on them.
        words = [word & 0xFFFFFFFF for word in self.words]
        return struct.pack(f"<{len(words)}I", *words)

    @property
    def bytes_bound(self) -> int:
        return sum(binding.size for binding in self.bindings)

    @property
    def work(self) -> int:
        """Arithmetic operations, or the equivalent of the memory traffic if that takes longer."""
        return max(self.flops, WORK_PER_BYTE * self.bytes_bound)
