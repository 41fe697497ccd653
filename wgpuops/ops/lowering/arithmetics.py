"""The ways in which the GEMM core can multiply. It stages 32-bit words, and these differ in what a word holds."""

from typing import NamedTuple

from wgpuops.ops.dtypes import FLOAT16, DType
from wgpuops.runtime.capabilities import Capabilities


class Arithmetic(NamedTuple):
    # A packed one has a template of this name in wgsl/gemm.
    name: str
    # The WGSL types of a word, and of an element as an operand's hook gives it.
    word: str
    element: str
    elements_in_word: int = 1
    # The words that a packed one adds up in its own type, before it carries their sum into float32.
    carried: int = 0

    def __str__(self) -> str:
        return self.name

    @property
    def label(self) -> str:
        """What a profile calls its shader."""
        return f"gemm/core in {self.name}" if self.carried else "gemm/core"

    @property
    def registers_per_sum(self) -> int:
        return 2 if self.carried else 1


FLOATS = Arithmetic("floats", "f32", "f32")
# Two steps of k to a word. Two lines would need fewer registers, but the other factor must then fill both halves,
# which costs NVIDIA's data-centre GPUs half their rate.
HALVES = Arithmetic("halves", "vec2<f16>", "f32", elements_in_word=2, carried=32)
# Four steps to a word, which the hooks give already packed. A carry follows each block of activations.
BYTES = Arithmetic("bytes", "i32", "i32", carried=8)


def arithmetics_for(limits: Capabilities, *dtypes: DType) -> tuple[Arithmetic, ...]:
    """Those that may multiply arrays of these dtypes."""
    return (HALVES, FLOATS) if limits.fast and limits.f16 and set(dtypes) == {FLOAT16} else (FLOATS,)
