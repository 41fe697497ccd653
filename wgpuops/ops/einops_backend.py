"""Lets einops' plain functions take an Array. It finds a backend by looking through the subclasses of its own."""

from collections.abc import Sequence
from typing import Any

from einops._backends import AbstractBackend

from wgpuops import ops


class Backend(AbstractBackend):
    framework_name = "wgpuops"

    def is_appropriate_type(self, tensor: Any) -> bool:
        return isinstance(tensor, ops.Array)

    def is_float_type(self, x: ops.Array) -> bool:
        return x.dtype.kind == "f"

    def to_numpy(self, x: ops.Array) -> Any:
        return x.numpy()

    def stack_on_zeroth_dimension(self, tensors: Sequence[ops.Array]) -> ops.Array:
        return ops.stack(tensors)

    def add_axis(self, x: ops.Array, new_position: int) -> ops.Array:
        return ops.expand_dims(x, new_position)

    def tile(self, x: ops.Array, repeats: Sequence[int]) -> ops.Array:
        return ops.tile(x, repeats)

    def concat(self, tensors: Sequence[ops.Array], axis: int) -> ops.Array:
        return ops.concatenate(tensors, axis)

    def einsum(self, pattern: str, *x: ops.Array) -> ops.Array:
        return ops.einsum(pattern, *x)
