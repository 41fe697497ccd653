"""Work for a GPU as plain data. Nothing here needs a device."""

from dataclasses import dataclass
from typing import NamedTuple

MAX_GRID = 65_535
# A GPU does about this many operations in the time that it moves a byte.
WORK_PER_BYTE = 8


class Shader(NamedTuple):
    label: str
    source: str
    entry_point: str = "main"
    # Only the library's own shaders may run without the compiler's bounds checks.
    trusted: bool = False
    # Its buffers' layouts depend on @align or @size, which the OpenGL backend ignores.
    custom_layout: bool = False


class Binding(NamedTuple):
    """A byte range of the buffer that fills `slot`. Buffers are allocated in multiples of 16 bytes."""

    slot: int
    offset: int
    size: int
    writable: bool


@dataclass(frozen=True, eq=False)
class Launch:
    """One dispatch. Binding i is `@group(0) @binding(i)`; `params`, unless empty, is a uniform bound after them."""

    shader: Shader
    bindings: tuple[Binding, ...]
    params: bytes
    grid: tuple[int, int, int]
    flops: int = 0
    # For a driver that may cut loops short: the shader with one more binding, which says whether it did.
    watched: Shader | None = None

    @property
    def bytes_bound(self) -> int:
        return sum(binding.size for binding in self.bindings)

    @property
    def work(self) -> int:
        """Arithmetic operations, or the equivalent of the memory traffic if that takes longer."""
        return max(self.flops, WORK_PER_BYTE * self.bytes_bound)
