"""How a plan's numbers follow from a call's sizes, as plain data that a browser can evaluate too."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np


@dataclass(frozen=True, slots=True)
class Computed:
    """Stands in a plan for this entry of `Formulas.values`."""

    index: int


Step: TypeAlias = tuple[Any, ...]


def _narrowed(dtype: type[np.floating[Any]], value: float) -> Any:
    with np.errstate(over="ignore"):
        return dtype(value)


OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "**": math.pow,
    "min": min,
    "max": max,
    "<": operator.lt,
    "<=": operator.le,
    "!=": operator.ne,
    "floor": math.floor,
    "round": round,
    "f32": lambda value: float(_narrowed(np.float32, value)),
    "f16": lambda value: float(_narrowed(np.float16, value)),
    "bits": lambda value: int(_narrowed(np.float32, value).view(np.uint32)),
    "pow2": lambda value: 1 << max(value - 1, 0).bit_length(),
}


@dataclass(frozen=True)
class Formulas:
    """Each step is an operation and its operands, which are numbers or `Computed`, and adds one value to the sizes.

    A plan serves the sizes at which no guard is zero. The steps that the guards need come first.
    """

    steps: tuple[Step, ...]
    guards: tuple[Computed, ...]

    def values(self, sizes: Sequence[int]) -> list[Any] | None:
        """None for sizes that are not served."""
        values, guards = list(sizes), self._guard_indices
        try:
            for name, *operands in self.steps:
                value = OPERATIONS[name](*[values[each.index] if type(each) is Computed else each for each in operands])
                if not value and len(values) in guards:
                    return None
                values.append(value)
        except (ArithmeticError, ValueError):
            return None
        return values

    @cached_property
    def _guard_indices(self) -> set[int]:
        return {each.index for each in self.guards}
