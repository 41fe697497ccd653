"""A model as plain data: steps in the order that they run, over named values."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from wgpuops.onnx.operators.registry import HostArray, Kind, Operator
from wgpuops.ops.dtypes import DType
from wgpuops.runtime import OutOfRangeError


class Port(NamedTuple):
    """An input or output. A dynamic size is its name, or None if it has none; so is a shape that the file omits."""

    name: str
    shape: tuple[int | str | None, ...] | None
    dtype: DType

    def __str__(self) -> str:
        sizes = ["..."] if self.shape is None else ["?" if size is None else str(size) for size in self.shape]
        return f"{self.name}: {self.dtype}[{', '.join(sizes)}]"


@dataclass(frozen=True, eq=False)
class Step:
    """A node. An omitted input or output has an empty name."""

    operator: Operator
    # How messages name the node.
    label: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    opset: int = 0
    # For each output: its dtype, the position of the input whose dtype it takes, or None if the operator decides.
    output_types: tuple[DType | int | None, ...] = ()
    # The conditions of the Ifs around the node, each with the value under which it runs.
    guards: tuple[tuple[str, bool], ...] = ()
    on_host: bool = False

    def __str__(self) -> str:
        return f"{self.op} node {self.label}"

    @property
    def op(self) -> str:
        return self.operator.name

    def inputs_of(self, *kinds: Kind) -> Iterator[tuple[str, str]]:
        """(parameter, value's name) for the inputs of these kinds."""
        for position, name in enumerate(self.inputs):
            parameter, kind = self.operator.input(position)
            if name and kind in kinds:
                yield parameter, name

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Whatever a file's numbers can make an operator raise becomes an error that names the node."""
        try:
            yield
        except (ValueError, TypeError, IndexError, ArithmeticError, MemoryError) as error:
            kind = OutOfRangeError if isinstance(error, IndexError) else ValueError
            raise kind(f"{self}: {error}") from error


@dataclass(frozen=True)
class Network:
    steps: tuple[Step, ...]
    constants: Mapping[str, HostArray]
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    # The inputs that decide a shape or an axis, and so are read on the host.
    settings: frozenset[str] = frozenset()

    @property
    def output_names(self) -> list[str]:
        return [port.name for port in self.outputs]


def needed(steps: Sequence[Step], outputs: Iterable[str]) -> list[Step]:
    """The steps that these values depend on."""
    wanted, kept = set(outputs), []
    for step in reversed(steps):
        if not wanted.isdisjoint(step.outputs):
            wanted.update(filter(None, step.inputs))
            kept.append(step)
    return kept[::-1]


class Links:
    """Which step makes each value, and which read it."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.makers = {name: step for step in steps for name in step.outputs if name}
        self.readers: defaultdict[str, list[Step]] = defaultdict(list)
        for step in steps:
            for name in step.inputs:
                self.readers[name].append(step)

    def made_by(self, name: str, *ops: str) -> Step | None:
        step = self.makers.get(name)
        return step if step is not None and step.op in ops else None


class UnsupportedModelError(ValueError):
    """A valid model that needs something which wgpuops lacks. `problems` maps each lack to the nodes that have it."""

    def __init__(self, problems: Mapping[str, Sequence[str]]) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        lines = [f"  {problem}: {', '.join(places)}" for problem, places in self.problems.items()]
        return "\n".join(["this model needs what wgpuops does not support:", *lines])
