"""The one measure of error, and its limits."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

# Element by element, a smaller value is held to an absolute error: a GPU's sin and log promise no more.
SMALL_VALUE = 0.1


def tolerance(dtype: DTypeLike, *, winograd: bool = False, fast: bool = False) -> float:
    """The largest `max_error` that a result of this dtype may have. Integers and booleans must be exact.

    `fast` is for a product that may have rounded its terms.
    """
    if np.dtype(dtype).kind != "f":
        return 0.0
    if fast:
        return 2e-2
    if np.dtype(dtype) == np.float16:
        return 2e-3
    return 1e-4 if winograd else 1e-5


def max_error(
    actual: ArrayLike, expected: ArrayLike, *, elementwise: bool = False, small: float = SMALL_VALUE
) -> float:
    """The largest error over the largest expected value or, if `elementwise`, the largest error of an element over
    its own expected value (at least `small`).

    It is infinite if the shapes differ or a NaN or an infinity is out of place. An expected value too large for
    `actual`'s dtype is met by an infinity.
    """
    if np.shape(actual) != np.shape(expected):
        return np.inf
    return float(np.max(element_errors(actual, expected, elementwise=elementwise, small=small), initial=0.0))


def element_errors(
    actual: ArrayLike, expected: ArrayLike, *, elementwise: bool = False, small: float = SMALL_VALUE
) -> NDArray[np.float64]:
    """Each element's error, as `max_error` measures it."""
    actual, exact, wanted = np.asarray(actual), np.asarray(expected), np.asarray(expected, np.float64)
    is_float = actual.dtype.kind == "f"
    with np.errstate(all="ignore"):
        stored = wanted.astype(actual.dtype) if is_float else wanted
        same_special = ~np.isfinite(stored) & ((actual == stored) | (np.isnan(actual) & np.isnan(stored)))
        error = np.where(same_special, 0, np.abs(actual - wanted))
        if actual.dtype.kind in "iu" and exact.dtype.kind in "iu":
            error = np.maximum(error, actual != exact)  # Float64 cannot tell large integers apart.
        size = np.where(np.isfinite(stored), np.abs(wanted), 0)
        # Below the smallest normal number a float has no relative precision.
        least = float(np.finfo(actual.dtype).tiny) if is_float else 1.0
        scale = np.maximum(size, max(small, least)) if elementwise else np.max(size, initial=least)
        return np.where(np.isnan(error), np.inf, error / scale)
