"""The table of definitions, and the dtype rules that all of them share."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Tensor = NDArray[Any]
# An op with several results gives a tuple of these.
Definition = Callable[..., Tensor]
Function = TypeVar("Function", bound=Callable[..., Any])

DEFINITIONS: dict[str, Definition] = {}
# The steps that some ops are made of, which take their own arguments. Tracing and verifying see these.
STEPS: dict[str, Definition] = {}
# The ops whose results are judged element by element.
ELEMENTWISE: set[str] = set()


def widen(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(widen(item) for item in value)
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "f":
        return np.asarray(value, np.float64)
    return value


def _in_float64(function: Callable[..., Any]) -> Definition:
    @functools.wraps(function)
    def widened(*args: Any, **kwargs: Any) -> Any:
        with np.errstate(all="ignore"):
            result = function(*widen(args), **{key: widen(value) for key, value in kwargs.items()})
        return widen(tuple(map(np.asarray, result)) if isinstance(result, tuple) else np.asarray(result))

    return widened


def register(name: str, function: Callable[..., Any]) -> None:
    DEFINITIONS[name] = _in_float64(function)


def step(function: Function) -> Function:
    STEPS[function.__name__] = _in_float64(function)
    return function


def definition(function: Function) -> Function:
    register(function.__name__, function)
    return function
