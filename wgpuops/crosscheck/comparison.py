"""Compares two results by the library's one measure of error, and says where they differ."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgpuops.reference.accuracy import element_errors


class Comparison(NamedTuple):
    error: float
    mismatch: str | None
    """None if the error is within the limit."""


def compare(
    actual: NDArray[Any], expected: NDArray[Any], limit: float, *, elementwise: bool, names: tuple[str, str]
) -> Comparison:
    """`names` say who gave `actual` and who gave `expected`."""
    if actual.shape != expected.shape:
        return Comparison(np.inf, f"{names[0]} has shape {actual.shape} and {names[1]} has {expected.shape}")
    errors = element_errors(actual, expected, elementwise=elementwise)
    error = float(np.max(errors, initial=0.0))
    if error <= limit:
        return Comparison(error, None)
    worst = tuple(map(int, np.unravel_index(np.argmax(errors), errors.shape)))
    return Comparison(
        error,
        f"{np.count_nonzero(errors > limit)} of {errors.size} values differ by more than {limit:g}; "
        f"at the worst, {list(worst)}, {names[0]} gives {actual[worst]!s} and {names[1]} gives {expected[worst]!s}",
    )
