"""The table of definitions, and the dtype rules that all of them share."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Tensor = NDArray[Any]
Definition = Callable[..., Tensor]
Function = TypeVar("Function", bound=Callable[..., Any])

DEFINITIONS: dict[str, Definition] = {}
# The ops whose results are judged element by element.
ELEMENTWISE: set[str] = set()


def widen(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(widen(item) for item in value)
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "f":
        return np.asarray(value, np.float64)
    return value


def register(name: str, function: Callable[..., Any]) -> None:
    @functools.wraps(function)
    def in_float64(*args: Any, **kwargs: Any) -> Tensor:
        with np.errstate(all="ignore"):
            result = np.asarray(function(*widen(args), **{key: widen(value) for key, value in kwargs.items()}))
        widened: Tensor = widen(result)
        return widened

    DEFINITIONS[name] = in_float64


def definition(function: Function) -> Function:
    register(function.__name__, function)
    return function
