"""An op is a shape rule and a lowering; a node is one use of it. Neither needs a device."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from wgpuops.ops.expression import Scalar, Sink, Term
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.view import View
from wgpuops.runtime.capabilities import Capabilities

Input: TypeAlias = View | Scalar | None


@dataclass(frozen=True, eq=False)
class Op:
    """`name` and the arguments of both functions are those of the public function and of its float64 definition."""

    name: str
    # (*inputs, **attributes) -> the output's dense view. Raises for bad input.
    check: Callable[..., View]
    # (builder, sink, *inputs, **attributes). The sink may have any strides and any value, and is never empty.
    lower: Callable[..., None]
    # Elementwise ops only: (output shape, *inputs, **attributes) -> the output as a term of the inputs.
    expression: Callable[..., Term] | None = None
    # (known, *arrays, **attributes) -> the same result from simpler ops, where tracing those lets constants fold.
    # `known` has the values of each array that is a constant on the host, and None for the others.
    expand: Callable[..., Any] | None = None
    # For an op that works in place: (**attributes) -> the positions of the inputs that it writes. It has no output
    # of its own; `check` gives the first of those inputs.
    overwrites: Callable[..., Sequence[int]] | None = None


class Node(NamedTuple):
    op: Op
    inputs: tuple[Input, ...]
    attributes: Mapping[str, Any]
    output: View

    @classmethod
    def of(cls, op: Op, inputs: tuple[Input, ...], attributes: Mapping[str, Any], slot: int) -> "Node":
        """Check the arguments; a new output goes in buffer `slot`."""
        output = op.check(*inputs, **attributes)
        return cls(op, inputs, attributes, output if op.overwrites else output._replace(slot=slot))

    @property
    def overwritten(self) -> list[View]:
        positions = self.op.overwrites(**self.attributes) if self.op.overwrites else ()
        return [each for position, each in enumerate(self.inputs) if position in positions and isinstance(each, View)]

    def lower(self, builder: Builder, sink: Sink | None = None) -> None:
        if self.output.size or any(each.size for each in self.overwritten):
            self.op.lower(builder, sink or Sink.into(self.output), *self.inputs, **self.attributes)


def lower_alone(
    op: Op, inputs: tuple[Input, ...], attributes: Mapping[str, Any], limits: Capabilities
) -> tuple[View, Builder]:
    """One op's output and launches, with input i in slot i and the output in the next."""
    placed = tuple(each._replace(slot=slot) if isinstance(each, View) else each for slot, each in enumerate(inputs))
    node = Node.of(op, placed, attributes, len(inputs))
    builder = Builder(limits, first_slot=len(inputs), op=op.name)
    builder.reserve(node.output)
    node.lower(builder)
    return node.output._replace(slot=0), builder


def lower_in_place(op: Op, inputs: tuple[Input, ...], attributes: Mapping[str, Any], limits: Capabilities) -> Builder:
    """The same for an op that writes its inputs, whose slots say which of them share a buffer."""
    builder = Builder(limits, first_slot=len(inputs), op=op.name)
    Node.of(op, inputs, attributes, len(inputs)).lower(builder)
    return builder
