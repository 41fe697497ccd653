"""The table of operators. A function's signature says all that loading and evaluating need to know about it.

Positional parameters are the node's inputs, and keyword parameters its attributes; an attribute that later opsets made
an input is one parameter. A `Literal` lists the values that are supported. Four names are special: `xp` (NumPy when
every input is known on the host, else `wgpuops.ops`), `opset`, `outputs`, the number of outputs that the node has,
and `seeds`, for random numbers. A sequence is a Python list.
"""

import enum
import inspect
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from wgpuops import ops
from wgpuops.ops import Array
from wgpuops.runtime import Storage
from wgpuops.sizes import varies

HostArray: TypeAlias = NDArray[Any]


class Kind(enum.Enum):
    """How an input reaches an operator."""

    ARRAY = "always on the GPU"
    VALUE = "on the host if it is known there and small"
    STATIC = "known on the host while tracing: a shape, an axis or a scale"
    WEIGHT = "known on the host when the model is loaded"
    DESCRIBED = "read only for its shape and dtype"
    REFUSED = "not supported: a model that gives it fails to load"


Value: TypeAlias = Annotated[Any, Kind.VALUE]
Static: TypeAlias = Annotated[Any, Kind.STATIC]
Weight: TypeAlias = Annotated[Any, Kind.WEIGHT]
Described: TypeAlias = Annotated[Any, Kind.DESCRIBED]
Refused: TypeAlias = Annotated[None, Kind.REFUSED]

# (attributes, the inputs that are constants or None) -> what cannot be done, if anything.
Refusal: TypeAlias = Callable[[Mapping[str, Any], Sequence[HostArray | None]], str | None]
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Operator:
    name: str
    function: Callable[..., Any]
    # Each parameter's name, and the values that it supports if those are limited.
    parameters: Mapping[str, tuple[Any, ...]]
    inputs: tuple[tuple[str, Kind], ...]
    # It only moves or converts elements, so it needs no more precision than they have.
    moves: bool
    refusal: Refusal | None
    # It may need the GPU's results, so it runs after the part of a model that is compiled.
    waits: bool

    @classmethod
    def of(
        cls,
        name: str,
        function: Callable[..., Any],
        moves: bool = False,
        refusal: Refusal | None = None,
        waits: bool = False,
    ) -> "Operator":
        parameters = inspect.signature(function).parameters
        inputs = tuple(
            (each.name, get_args(each.annotation)[1] if get_origin(each.annotation) is Annotated else Kind.ARRAY)
            for each in parameters.values()
            if each.kind is not each.KEYWORD_ONLY and each.name != "xp"
        )
        choices = {
            key: get_args(each.annotation) if get_origin(each.annotation) is Literal else ()
            for key, each in parameters.items()
        }
        return cls(name, function, choices, inputs, moves, refusal, waits)

    def input(self, position: int) -> tuple[str, Kind]:
        """An input's name and kind. The last stands for all of a variadic list."""
        return self.inputs[min(position, len(self.inputs) - 1)]

    def missing(self, inputs: Sequence[str], attributes: Container[str]) -> list[str]:
        """What a node must give and does not, for an operator that the standard's checker does not know."""
        given = {name for (name, _), value in zip(self.inputs, inputs, strict=False) if value}
        return [
            name
            for name, each in inspect.signature(self.function).parameters.items()
            if each.default is each.empty and name not in given and name not in attributes
            if type(None) not in get_args(each.annotation)
        ]

    @property
    def runs_on_host(self) -> bool:
        needs_no_data = all(kind in (Kind.STATIC, Kind.DESCRIBED) for _, kind in self.inputs)
        return "xp" in self.parameters or (needs_no_data and not self.waits and not self.is_random)

    @property
    def is_random(self) -> bool:
        return "seeds" in self.parameters


OPERATORS: dict[str, Operator] = {}


def operator(
    *names: str, moves: bool = False, refusal: Refusal | None = None, waits: bool = False
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        OPERATORS.update({name: Operator.of(name, function, moves, refusal, waits) for name in names})
        return function

    return register


def integers(values: Any) -> list[int]:
    """A shape or a list of axes, whether it came as an attribute or as an input."""
    return [each if varies(each) else int(each) for each in np.ravel(values)]


def counting(count: int) -> Any:
    """0, 1, 2 and so on: on the host, unless the count varies."""
    return ops.arange(count) if varies(count) else np.arange(count)


def waited_for(x: Any) -> Any:
    """An array whose values a size or a branch is about to depend on."""
    if isinstance(x, Array) and not isinstance(x._storage, Storage):
        raise ValueError(
            "what it does depends on the GPU's results, which a function that is compiled, profiled or exported "
            "cannot wait for; call the model itself, which compiles all that comes before"
        )
    return x


def precise(x: Any) -> Any:
    """As floats of 32 bits or more, so that the steps of a formula neither round nor overflow as float16 would."""
    if x.dtype.kind == "f":
        return x if x.dtype.itemsize > 2 else x.astype(np.float32)
    return x.astype(np.float32 if isinstance(x, Array) else np.float64)


def widened(x: Any) -> Any:
    """The same for a formula that keeps integers as they are."""
    return precise(x) if x.dtype.kind == "f" else x


def with_scalars(*values: Any) -> list[Any]:
    """Operands that broadcast together. Beside a GPU array, one host number travels as a parameter, with no buffer."""
    ndim = max((each.ndim for each in values if isinstance(each, Array)), default=-1)
    return [
        each.reshape(())[()] if isinstance(each, np.ndarray) and each.size == 1 and each.ndim <= ndim else each
        for each in values
    ]


def moved_last(x: Array, axes: Sequence[int], function: Callable[[Array], Array]) -> Array:
    """Apply a function of the last axes to any axes. Both transposes are views."""
    order = [*(axis for axis in range(x.ndim) if axis not in axes), *axes]
    return function(x.transpose(order)).transpose(np.argsort(order))


def along(axis: int, key: Any) -> tuple[Any, ...]:
    """The index that applies `key` to one axis."""
    return (*[slice(None)] * axis, key)


def laid_along(axis: int, ndim: int) -> list[int]:
    """The shape that makes a vector broadcast along one axis."""
    return [-1, *[1] * (ndim - axis - 1)]
