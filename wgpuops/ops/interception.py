"""What a tracer or a verifier puts in the way of every op."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol

from numpy.typing import NDArray

if TYPE_CHECKING:
    from wgpuops.ops.arrays import Array
    from wgpuops.ops.dispatch import Operand
    from wgpuops.ops.node import Op


class Interceptor(Protocol):
    def apply(self, op: "Op", operands: Sequence["Operand"], attributes: Mapping[str, Any]) -> "Array": ...

    def write(self, op: "Op", operands: Sequence["Operand"], attributes: Mapping[str, Any]) -> None:
        """The same for an op that changes some of its operands."""

    def constant(self, data: NDArray[Any], key: str | None = None) -> "Array":
        """What `wo.array` gives for host data. A `key` names data that never changes, and so needs no copy."""

    def read(self, array: "Array") -> None:
        """Python is about to see the values of an array on a device."""


interceptor: ContextVar[Interceptor | None] = ContextVar("interceptor", default=None)
