"""Remembers a kernel's calls on device arrays. Checking and packing the arguments is most of a call's host time."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wgpuops.kernels.arguments import Local, Operand
from wgpuops.kernels.dispatch import Dispatch
from wgpuops.kernels.interface import Interface, Value
from wgpuops.ops.arrays import Array
from wgpuops.ops.interception import interceptor
from wgpuops.sizes import varies

MAX_REMEMBERED = 256
_MAX_ITEMS, _MAX_DEPTH = 256, 4


class _Unrepeatable(Exception):
    pass


def _exactly(value: Any, depth: int = 0) -> object:
    """Equal only for values that pack to the same bytes: 1, 1.0 and True differ, and so do 0.0 and -0.0."""
    kind = type(value)
    if kind is int or value is None or kind in (bool, str, Local):
        return kind, value
    if kind is float:
        return value.hex()
    if kind in (tuple, list, dict) and len(value) <= _MAX_ITEMS and depth < _MAX_DEPTH:
        return kind, *[_exactly(item, depth + 1) for item in (value.items() if kind is dict else value)]
    if isinstance(value, np.number | np.bool_):
        return kind, value.tobytes()
    raise _Unrepeatable


def call_key(arguments: Sequence[Any], *settings: Any) -> Hashable | None:
    """All that decides a call's dispatch, or None if it brings host data that would have to be compared too."""
    if interceptor.get() is not None and varies([each._view for each in arguments if type(each) is Array]):
        return None
    storages = [id(getattr(each, "_storage", None)) for each in arguments]
    try:
        given = [
            (each._view, each._is_read_only, storages.index(id(each._storage)))
            if type(each) is Array
            else _exactly(each)
            for each in arguments
        ]
        return *given, *map(_exactly, settings)
    except _Unrepeatable:
        return None


class Repeats:
    def __init__(self) -> None:
        # Operands are kept without their arrays, each beside the position of its argument.
        self._calls: dict[Hashable, tuple[Dispatch, list[tuple[int, Operand]]]] = {}

    def recall(self, key: Hashable, arguments: Sequence[Any]) -> tuple[Dispatch, list[Operand]] | None:
        if (found := self._calls.get(key)) is None:
            return None
        operands = []
        for position, old in found[1]:
            array = arguments[position]
            target = array if old.writable else None
            operands.append(Operand(array, old.binding, old.start, old.size, old.writable, target, array))
        return found[0], operands

    def remember(
        self, key: Hashable, interface: Interface, arguments: Sequence[Any], dispatch: Dispatch, operands: list[Operand]
    ) -> None:
        """Only if each array is bound as it was given, rather than converted or read as a value."""
        buffers = [
            each for each, wanted in zip(arguments, interface.arguments, strict=False) if not isinstance(wanted, Value)
        ]
        if sum(type(each) is Array for each in buffers) != sum(type(each) is Array for each in arguments):
            return
        if all(type(operand.given) is Array and operand.data is operand.given for operand in operands):
            if len(self._calls) >= MAX_REMEMBERED:
                self._calls.clear()
            identities, nothing = list(map(id, arguments)), np.empty(0)
            self._calls[key] = (
                dispatch,
                [
                    (identities.index(id(operand.given)), replace(operand, data=nothing, target=None, given=None))
                    for operand in operands
                ],
            )
