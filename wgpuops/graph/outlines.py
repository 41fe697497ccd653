"""Checks a trace with symbols against one with plain numbers.

Python can tell a symbol from a number in ways that leave no guard, such as `type(n) is int`. If that changed anything,
the two traces ask for different things.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from wgpuops.ops.expression import Scalar
from wgpuops.ops.view import View
from wgpuops.places import caller, place
from wgpuops.sizes import typical


class Outline:
    """What a function asked for, at the traced sizes. A model's own nodes may rightly differ, and are left out."""

    def __init__(self) -> None:
        # What each request was, and where it came from.
        self._requests: list[tuple[str, str]] = []

    @property
    def name_of_result(self) -> Hashable:
        return None if place.get() else len(self._requests)

    def add(
        self, op: str, operands: Sequence[tuple[Hashable, View] | Scalar | None], settings: Mapping[str, Any]
    ) -> None:
        """Each array is the name of its storage, and its view."""
        if place.get() is None:
            plain = [getattr(each, "outline", each) for each in settings.values()]
            self._requests.append((repr((op, *map(_described, typical(operands)), *typical(plain))), caller()))

    def parting_from(self, other: "Outline") -> str | None:
        """Where the first request that differs was made."""
        pairs = zip(self._requests, other._requests, strict=False)
        return next((where for (own, where), (theirs, _) in pairs if own != theirs), None)


def _described(operand: Any) -> object:
    if operand is None or isinstance(operand, Scalar):
        return operand and (operand.value, operand.dtype.name)
    name, view = operand
    strides = [stride * (size > 1) for size, stride in zip(view.shape, view.strides, strict=True)]
    return name, view.shape, view.dtype.name, (view.offset, strides) if view.size and name is not None else None
