"""What `precision` may be, in `wo.compile` and `wo.export`."""

from typing import Literal, get_args

from wgpuops.ops.arguments import one_of

Precision = Literal["exact", "fast"]
PRECISIONS = get_args(Precision)


def is_fast(function: str, precision: object) -> bool:
    return one_of(function, "precision", precision, PRECISIONS) == "fast"
