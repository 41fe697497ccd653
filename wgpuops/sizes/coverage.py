"""Finds the sizes within some ranges that no plan serves yet."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from wgpuops.sizes.formulas import OPERATIONS, Computed, Formulas

# A box of this many sizes is tried one by one, unless its bounds settle it.
_SMALL_BOX = 1 << 16
MAX_BOXES = 1 << 13

_ON_ARRAYS: dict[str, Callable[..., Any]] = OPERATIONS | {
    "**": np.power,
    "//": lambda dividend, divisor: np.floor(np.divide(dividend, divisor)),
    "min": np.minimum,
    "max": np.maximum,
    "floor": np.floor,
    "round": np.rint,
    "f32": lambda values: values.astype(np.float32),
    "f16": lambda values: values.astype(np.float16),
    "bits": lambda values: values.astype(np.float32).view(np.uint32),
    "pow2": lambda values: np.exp2(np.ceil(np.log2(np.maximum(values, 1)))),
}
_ANYTHING = np.array([-np.inf, np.inf])

Box = tuple[range, ...]


def _guard_values(formulas: Formulas, sizes: Sequence[Any], apply: Callable[..., Any]) -> list[Any]:
    values = list(sizes)
    needed = max((each.index + 1 for each in formulas.guards), default=len(sizes)) - len(sizes)
    with np.errstate(all="ignore"):
        for name, *operands in formulas.steps[:needed]:
            arrays = [values[each.index] if type(each) is Computed else np.array([each], float) for each in operands]
            values.append(apply(name, *arrays))
    return [values[each.index] for each in formulas.guards]


def _at_each(name: str, *operands: Any) -> Any:
    return _ON_ARRAYS[name](*operands).astype(float, copy=False)


def _over_bounds(name: str, *operands: Any) -> Any:
    """Each operation is at its least and its greatest at the corners, but for those named here."""
    if name == "!=":
        first, second = operands
        return np.array([first[-1] < second[0] or second[-1] < first[0], 1], float)
    if name == "bits" or (name in ("/", "//") and operands[1][0] <= 0 <= operands[1][-1]):
        return _ANYTHING
    corners = _at_each(name, *np.ix_(*operands))
    is_unknown = np.isnan(corners).any() or (name == "**" and operands[0][0] <= 0)
    return _ANYTHING if is_unknown else np.array([corners.min(), corners.max()])


def _served(formulas: Formulas, box: Box) -> Any:
    """True or False for the whole box, an answer for each of its sizes, or None if it is too large for that."""
    verdicts = _guard_values(formulas, [np.array([side[0], side[-1]], float) for side in box], _over_bounds)
    if any(high == 0 for _, high in verdicts):
        return False
    if all(low > 0 for low, _ in verdicts):
        return True
    if math.prod(map(len, box)) > _SMALL_BOX:
        return None
    served = np.ones(tuple(map(len, box)), bool)
    for values in _guard_values(formulas, np.ix_(*(np.array(side, float) for side in box)), _at_each):
        served &= values != 0
    return served


def gaps(ranges: Sequence[range], plans: list[Formulas]) -> Iterator[tuple[int, ...]]:
    """Large sizes first. The caller adds to `plans` one that serves each before asking for the next."""
    boxes, tried = [tuple(ranges)], itertools.count()
    while boxes:
        if next(tried) > MAX_BOXES:
            raise ValueError("the sizes have too many combinations to check; narrow their ranges, or give multiple_of")
        box = boxes.pop()
        served, is_settled = np.zeros((1,) * len(box), bool), True
        for position in itertools.count():
            if served.all() or (position == len(plans) and not is_settled):
                break
            if position == len(plans):
                last = np.argwhere(~served)[-1] if served.any() else [-1] * len(box)
                yield tuple(side[index] for side, index in zip(box, last, strict=True))
            answer = _served(plans[position], box)
            served, is_settled = (served, False) if answer is None else (served | answer, is_settled)
        if not served.all():
            axis = max(range(len(box)), key=lambda axis: len(box[axis]))
            middle = len(box[axis]) // 2
            boxes += [(*box[:axis], half, *box[axis + 1 :]) for half in (box[axis][:middle], box[axis][middle:])]
