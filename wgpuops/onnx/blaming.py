"""Puts a node's name on the faults that the GPU may find in its ops, long after the node has run."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from numpy.typing import NDArray

from wgpuops.ops import Array
from wgpuops.ops.dispatch import Operand, host_buffer, host_view, run_now, write_now
from wgpuops.ops.interception import Interceptor, interceptor
from wgpuops.ops.node import Op
from wgpuops.runtime import current_device
from wgpuops.runtime.launch import Fault


class _Blamer:
    def __init__(self, inner: Interceptor | None, name: str) -> None:
        self.inner, self._name = inner, name

    def _named(self, attributes: Mapping[str, Any]) -> Mapping[str, Any]:
        fault = attributes.get("fault")
        if not isinstance(fault, Fault):
            return attributes
        return {**attributes, "fault": fault._replace(before=f"{self._name}: {fault.before}")}

    def apply(self, op: Op, operands: Sequence[Operand], attributes: Mapping[str, Any]) -> Array:
        return (self.inner.apply if self.inner else run_now)(op, operands, self._named(attributes))

    def write(self, op: Op, operands: Sequence[Operand], attributes: Mapping[str, Any]) -> None:
        (self.inner.write if self.inner else write_now)(op, operands, self._named(attributes))

    def constant(self, data: NDArray[Any], key: str | None = None) -> Array:
        if self.inner:
            return self.inner.constant(data, key)
        return Array(current_device().upload(host_buffer(data)), host_view(data))

    def read(self, array: Array) -> None:
        if self.inner:
            self.inner.read(array)


def is_eager() -> bool:
    """Whether ops run as they are called, with no tracer or verifier in their way."""
    active = interceptor.get()
    while isinstance(active, _Blamer):
        active = active.inner
    return active is None


@contextmanager
def faults_blamed_on(name: str) -> Iterator[None]:
    token = interceptor.set(_Blamer(interceptor.get(), name))
    try:
        yield
    finally:
        interceptor.reset(token)
