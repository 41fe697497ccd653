"""Sampling images at the points of a grid."""

from wgpuops.ops.arguments import checked_shape, flag, float_dtype, one_of
from wgpuops.ops.arrays import Array
from wgpuops.ops.dispatch import ArrayLike, apply, operand
from wgpuops.ops.expression import Sink
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.operands import Operands
from wgpuops.ops.lowering.shader import THREADS, launch
from wgpuops.ops.lowering.windows import windows
from wgpuops.ops.node import Op
from wgpuops.ops.view import View, dense
from wgpuops.sizes import ceil_div

_OP = "grid_sample"
# Float32 tells the cells of a longer side apart no more.
MAX_SIDE = 1 << 23
_MOST_TURNS = 8


def _check(x: View, grid: View, mode: str, padding_mode: str, align_corners: bool) -> View:
    rank = x.ndim - 2
    if rank not in (2, 3) or grid.ndim != x.ndim or (grid.shape[0], grid.shape[-1]) != (x.shape[0], rank):
        raise ValueError(
            f"{_OP}: input and grid must have shapes (N, C, H, W) and (N, h, w, 2), or (N, C, D, H, W) and "
            f"(N, d, h, w, 3); got {x.shape} and {grid.shape}"
        )
    if not all(0 < side <= MAX_SIDE for side in x.shape[2:]):
        raise ValueError(f"{_OP}: the sides of the input must be from 1 to {MAX_SIDE:,}, got shape {x.shape}")
    if mode == "bicubic" and rank == 3:
        raise ValueError(f"{_OP}: mode 'bicubic' is only for images, got shape {x.shape}")
    float_dtype(_OP, x, grid)
    order = (0, *range(2, x.ndim), 1) if x.fastest_axis == 1 else None
    return dense(checked_shape(_OP, (*x.shape[:2], *grid.shape[1:-1])), x.dtype, order)


def _lower(
    builder: Builder, sink: Sink, x: View, grid: View, mode: str, padding_mode: str, align_corners: bool
) -> None:
    sides, points = "ZYX"[5 - x.ndim :], "i" * (x.ndim - 2)
    channels_last = sink.view.fastest_axis == 1
    operands = Operands.of(images=(x, f"nc{sides}"), grid=(grid, f"n{points}F"), out=(sink, f"nc{points}"))
    for part in windows(builder, operands.merged(), "nci"):
        width = part.lanes("c") if channels_last else 1
        moves = part.view("out").size // width
        turns = max(min(moves // (2 * builder.capabilities.parallel_threads), _MOST_TURNS), 1)
        if channels_last:  # Neighbouring threads must still cover a long run of channels.
            turns = min(turns, max(part.size("c") // width // 8, 1))
        slots = ceil_div(part.size("c") // width, turns)
        launch(
            builder,
            _OP,
            part,
            groups=ceil_div(part.size("n") * part.size("i") * slots, THREADS),
            lanes={"images": "c", "out": "c"} if width == 4 else None,
            params={"slots": slots, "zero": 0.0},
            mode=mode,
            padding=padding_mode,
            aligned=align_corners,
            sides=sides[::-1],
            channels_last=channels_last,
            width=width,
        )


GRID_SAMPLE = Op(_OP, _check, _lower)


def grid_sample(
    input: ArrayLike,
    grid: ArrayLike,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Array:
    """Images or volumes at each point of `grid`, which is (x, y) or (x, y, z), each from -1 to 1 across the input."""
    return apply(
        GRID_SAMPLE,
        operand(_OP, input),
        operand(_OP, grid),
        mode=one_of(_OP, "mode", mode, ("bilinear", "nearest", "bicubic")),
        padding_mode=one_of(_OP, "padding_mode", padding_mode, ("zeros", "border", "reflection")),
        align_corners=align_corners is not None and flag(_OP, "align_corners", align_corners),
    )
