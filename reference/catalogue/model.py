"""The catalogue's vocabulary. An original has cases; a case, given random numbers, makes a trial."""

import functools
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from wgpuops.reference.accuracy import tolerance
from wgpuops.reference.catalogue.files import SourceFile
from wgpuops.reference.registry import DEFINITIONS, ELEMENTWISE, Tensor

_ONLY_MOVE_VALUES = frozenset({"copy", "pack", "pad", "unpack"})


class QuantizedWeight(NamedTuple):
    """The arguments of `wo.Quantized`."""

    values: Tensor
    scales: Tensor
    offsets: Tensor
    bits: int


@dataclass(frozen=True, eq=False)
class Op:
    """A call of a public op. Its arguments may be other calls."""

    name: str
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]

    def calls(self) -> Iterator["Op"]:
        """This call and those within it, innermost first."""
        for argument in self.args:
            if isinstance(argument, Op):
                yield from argument.calls()
        yield self

    def evaluate(self, find: Callable[[str], Callable[..., Any]], wrap: Callable[[QuantizedWeight], Any]) -> Any:
        """`find` gives an op's function by name, and `wrap` makes a weight that those functions take."""

        def operand(argument: Any) -> Any:
            if isinstance(argument, Op):
                return argument.evaluate(find, wrap)
            return wrap(argument) if isinstance(argument, QuantizedWeight) else argument

        return find(self.name)(*map(operand, self.args), **self.kwargs)

    def by_definition(self) -> Tensor:
        """The result in float64."""
        result: Tensor = self.evaluate(DEFINITIONS.__getitem__, lambda weight: DEFINITIONS["dequantize"](*weight[:3]))
        return result


class _Ops:
    """`op.relu(x)` is `Op("relu", (x,), {})`."""

    def __getattr__(self, name: str) -> Callable[..., Op]:
        return lambda *args, **kwargs: Op(name, args, kwargs)


op = _Ops()


class Library(NamedTuple):
    """What a host compiles: a whole file, or some of its C++ strings end to end, under these macros."""

    file: SourceFile
    defines: tuple[tuple[str, str], ...]
    strings: tuple[str, ...] = ()


class Dispatch(NamedTuple):
    """One launch, with the arguments that a `Kernel` or a backend takes."""

    library: Library
    kernel: str
    arguments: tuple[Any, ...]
    grid: tuple[int, ...]
    workgroup: tuple[int, ...]
    constants: Mapping[int, float] | None = None


class Bound(NamedTuple):
    """A wider limit than the op library's, for an original that is itself less exact."""

    limit: float
    reason: str


@dataclass(frozen=True, eq=False)
class Trial:
    dispatches: tuple[Dispatch, ...]
    """In order. An array that several of them name carries results from one to the next."""
    output: Tensor
    """The argument that receives the result."""
    equivalent: Op
    read: Callable[[Tensor], Tensor] = np.asarray
    """From the output as the original stores it to the layout of `equivalent`."""
    bound: Bound | None = None

    @property
    def op_limit(self) -> float:
        """How far the op may be from its definition."""
        winograd = any(call.kwargs.get("algorithm") == "winograd" for call in self.equivalent.calls())
        return tolerance(self.output.dtype, winograd=winograd)

    @property
    def limit(self) -> float:
        """How far the op may be from the original."""
        return self.bound.limit if self.bound else self.op_limit

    @property
    def elementwise(self) -> bool:
        return all(call.name in ELEMENTWISE | _ONLY_MOVE_VALUES for call in self.equivalent.calls())


class Draw:
    """Random inputs of one dtype. Recordings depend on the stream, and NumPy keeps RandomState's fixed for good."""

    def __init__(self, seed: int, dtype: str) -> None:
        self._state = np.random.RandomState(seed)
        self.dtype = np.dtype(dtype)

    def __call__(self, *shape: int, low: float = -2, high: float = 2) -> Tensor:
        values = low + (high - low) * self._state.random_sample(shape)
        return np.asarray(values if self.dtype.kind == "f" else np.floor(values), self.dtype)

    def integers(self, *shape: int, low: int, high: int) -> Tensor:
        """From `low` to `high`, both included."""
        return self._state.randint(low, high + 1, shape, np.int32)

    def blank(self, *shape: int) -> Tensor:
        """An output in which a value that is never written stands out."""
        return np.full(shape, np.nan if self.dtype.kind == "f" else 0x7A7A7A7A, self.dtype)


@dataclass(frozen=True)
class Case:
    label: str
    build: Callable[[Draw], Trial]
    dtype: str = "float32"
    defect: str = ""
    """If set, the original is wrong here, in this way, and the op is held to the definition instead."""
    reads_outside: bool = False
    """The defect is a read beyond an input, so the original's result depends on what lies there."""
    races: bool = False
    """The defect has several threads write one element, so the original's result depends on their order."""

    @property
    def name(self) -> str:
        return self.label if self.dtype == "float32" else f"{self.label}, {self.dtype}"


def in_both_precisions(label: str, build: Callable[[Draw], Trial]) -> list[Case]:
    return [Case(label, build), Case(label, build, "float16")]


@dataclass(frozen=True, eq=False)
class Original:
    file: SourceFile
    kernel: str
    cases: list[Case] = field(repr=False)

    @property
    def name(self) -> str:
        return f"{self.file.path}:{self.kernel}"

    def trial(self, case: Case, seed: int = 0) -> Trial:
        """Seed 0 gives the inputs of the recordings."""
        return case.build(Draw(zlib.crc32(f"{self.name} {case.name} {seed}".encode()), case.dtype))

    @functools.cached_property
    def ops(self) -> tuple[str, ...]:
        """Every op that stands in for it, the principal one first."""
        return tuple(dict.fromkeys(call.name for case in self.cases for call in self.trial(case).equivalent.calls()))
