"""What finding any pattern of steps takes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wgpuops.onnx.network import Links, Step
from wgpuops.onnx.operators.registry import Operator

# A factor further from 1 stays where it is: without it, the products might overflow or vanish.
_MOST_SCALE = 2.0**20
# No pattern is longer than this many steps.
DEPTH = 8


class Matcher:
    """`values` holds NumPy arrays for what is known on the host, and traced Arrays for the rest."""

    def __init__(self, steps: Sequence[Step], values: Mapping[str, Any]) -> None:
        self._links, self._values = Links(steps), values

    def source(self, name: str) -> str:
        """A value, before any steps that pass it on or change only its precision."""
        while step := self._links.made_by(name, "Identity", "Dropout", "Cast", "CastLike"):
            if name != step.outputs[0] or {self._values[each].dtype.kind for each in (name, step.inputs[0])} != {"f"}:
                break
            name = step.inputs[0]
        return name

    def made_by(self, name: str, *names: str) -> Step | None:
        return self._links.made_by(self.source(name), *names)

    def number(self, name: str) -> float | None:
        value = self._values[name]
        return float(value.item()) if isinstance(value, np.ndarray) and value.size == 1 else None

    def either_way(self, name: str, op: str) -> Iterator[tuple[str, str]]:
        """The operands of a commutative step, in both orders."""
        if step := self.made_by(name, op):
            yield step.inputs[0], step.inputs[1]
            yield step.inputs[1], step.inputs[0]

    def scaled(self, name: str) -> tuple[float, str] | None:
        """(factor, value), if this is a value times a number."""
        found = [(self.number(factor), value) for value, factor in self.either_way(name, "Mul")]
        if (step := self.made_by(name, "Div")) and (divisor := self.number(step.inputs[1])):
            found.append((1 / divisor, step.inputs[0]))
        shape = self._values[name].shape
        modest = [(f, each) for f, each in found if f and 1 / _MOST_SCALE <= abs(f) <= _MOST_SCALE]
        return next(((f, each) for f, each in modest if self._values[each].shape == shape), None)

    def _typed(self, root: Step, operator: Operator, inputs: tuple[str, ...], **attributes: Any) -> Step:
        dtype = self._values[root.outputs[0]].dtype
        return replace(root, operator=operator, inputs=inputs, attributes=attributes, output_types=(dtype,))
