"""A row as a list of op calls, which each peer carries out in its own terms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tools.benchmark import networks
from tools.benchmark.row import NETWORKS, Row, Tensor, values


def first_result(given: Any) -> Any:
    """Of an op's several results, the one that is checked."""
    return given[0] if isinstance(given, tuple) else given


@dataclass(frozen=True)
class Value:
    """The inputs are numbered first, then each step's result."""

    number: int


class Line(NamedTuple):
    op: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


@dataclass
class Listing:
    inputs: list[Tensor]
    steps: list[Line] = field(default_factory=list)

    def run(self, ops: Callable[[str], Callable[..., Any]], inputs: Sequence[Any]) -> Any:
        """Call `ops(name)` for each step. Constants arrive as NumPy arrays."""
        known = list(inputs)

        def resolve(arg: Any) -> Any:
            if isinstance(arg, list):
                return [resolve(item) for item in arg]
            return known[arg.number] if isinstance(arg, Value) else arg

        for step in self.steps:
            known.append(first_result(ops(step.op)(*map(resolve, step.args), **step.kwargs)))
        return known[-1]


class _Recorder:
    """Stands in for wgpuops in an example's forward function."""

    def __init__(self, listing: Listing) -> None:
        self.listing = listing

    def __getattr__(self, op: str) -> Callable[..., Value]:
        return partial(self.record, op)

    def record(self, op: str, *args: Any, **kwargs: Any) -> Value:
        self.listing.steps.append(Line(op, args, kwargs))
        return Value(len(self.listing.inputs) + len(self.listing.steps) - 1)

    def batch_norm(self, _: Value, mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor) -> Value:
        """Folded into the convolution just before, as each peer's own converter would do."""
        op, (x, kernel), options = self.listing.steps.pop()
        gain = weight / np.sqrt(variance + 1e-5)
        return self.record(op, x, kernel * gain[:, None, None, None], bias - mean * gain, **options)


def listing_of(row: Row) -> Listing:
    listing = Listing([values(data) for data in row.operands if not data.constant])
    if row.op in NETWORKS:
        networks.forward(row.op)(networks.random_weights(row.op), Value(0), _Recorder(listing))
    else:
        inputs = map(Value, range(len(listing.inputs)))
        operands = [values(data) if data.constant else next(inputs) for data in row.operands]
        listing.steps.append(Line(row.op, tuple(row.arguments(operands)), row.kwargs))
    return listing
