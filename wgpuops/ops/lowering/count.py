"""Arrays whose elements follow from their positions."""

from wgpuops.ops.dtypes import UINT32
from wgpuops.ops.expression import Result, Sink, Term
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import launch_moves
from wgpuops.ops.lowering.operands import Operands
from wgpuops.ops.lowering.windows import windows

POSITION = Result(UINT32)


def count(builder: Builder, sink: Sink, term: Term) -> None:
    """Evaluate a term of POSITION into a sink with one axis."""
    first = 0
    for part in windows(builder, Operands.of(out=(sink.after(term), "i")), "i"):
        width = part.lanes("i")
        lanes = {"out": "i"} if width == 4 else None
        launch_moves(builder, "count", part, width, lanes=lanes, params={"first": first}, width=width)
        first += part.size("i")
