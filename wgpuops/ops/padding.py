"""Padding, and the layouts of MNN and ncnn that pad channels into lanes."""

from functools import partial
from typing import Any

from wgpuops.ops.arguments import checked_shape, integers, one_of, pair
from wgpuops.ops.arrays import Array
from wgpuops.ops.dispatch import ArrayLike, Operand, apply, operand
from wgpuops.ops.dtypes import host_array
from wgpuops.ops.expression import Scalar, Sink, Term, cast
from wgpuops.ops.lowering.borders import pad_into
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import compute
from wgpuops.ops.node import Op
from wgpuops.ops.view import Shape, View, dense
from wgpuops.sizes import ceil_div, greatest, least


def _sides(input: View, pad: tuple[int, ...]) -> list[tuple[int, int]]:
    """(before, after) for every axis. `pad` starts from the last."""
    if len(pad) % 2 or len(pad) > 2 * input.ndim:
        raise ValueError(f"pad: pad must hold two numbers for each of the last axes of shape {input.shape}, got {pad}")
    return [(0, 0)] * (input.ndim - len(pad) // 2) + list(zip(pad[::2], pad[1::2], strict=True))[::-1]


def _check_pad(input: View, value: View | Scalar | None, pad: tuple[int, ...], mode: str) -> View:
    shape = []
    for size, (before, after) in zip(input.shape, _sides(input, pad), strict=True):
        kept, added = size + least(before, 0) + least(after, 0), greatest(before, after, 0)
        if size + before + after < 0 or (kept < 0 and mode in ("constant", "circular")):
            raise ValueError(f"pad: {pad} crops more than shape {input.shape} holds")
        most = {"reflect": greatest(size - 1, 0), "circular": kept, "replicate": added if size else 0}.get(mode, added)
        if added > most:
            raise ValueError(f"pad: {mode} mode can add at most {most} to this axis of size {size}, got {pad}")
        shape.append(size + before + after)
    if isinstance(value, View) and value.ndim and (input.ndim < 3 or value.shape != (shape[-3],)):
        raise ValueError(
            f"pad: value must be one number, or one for each channel (axis -3) of the output's shape {tuple(shape)}; "
            f"got shape {value.shape}"
        )
    return dense(checked_shape("pad", shape), input.dtype, input.order)


def _lower_pad(
    builder: Builder, sink: Sink, input: View, value: View | Scalar | None, pad: tuple[int, ...], mode: str
) -> None:
    sides = _sides(input, pad)
    if mode == "circular":  # As in PyTorch, what wraps around is what cropping leaves.
        for axis, (before, after) in enumerate(sides):
            input = input.slice(axis, max(-before, 0), input.shape[axis] + min(after, 0))
        sides = [(max(before, 0), after) for before, after in sides]
    fill: Term = Scalar.of(0, input.dtype) if value is None else value
    if isinstance(fill, View):
        fill = cast((fill.insert(1).insert(1) if fill.ndim else fill).broadcast_to(sink.view.shape), input.dtype)
    pad_into(builder, sink, input, [before for before, _ in sides], mode, fill)


PAD = Op("pad", _check_pad, _lower_pad)


def pad(input: ArrayLike, pad: Any, mode: str = "constant", value: ArrayLike | None = None) -> Array:
    """Add (before, after) elements to each axis, starting from the last; negative numbers crop.

    `mode` is "constant", "replicate", "reflect" or "circular". `value` is one number, or one for each output channel.
    """
    source, widths = operand("pad", input), integers("pad", "pad", pad)
    mode = one_of("pad", "mode", mode, ("constant", "replicate", "reflect", "circular"))
    fill: Operand = value
    if value is not None and not isinstance(value, Array):
        fill = host_array("pad", value, source.dtype)
        fill = fill if fill.ndim else Scalar.of(fill.item(), source.dtype)
    if mode != "constant" and fill is not None:
        if not isinstance(fill, Scalar) or fill.value:
            raise ValueError(f"pad: value is only for constant mode, got mode {mode!r}")
        fill = None
    return apply(PAD, source, fill, pad=widths, mode=mode)


_LANES = {"NC4HW4": 4, "NC16HW16": 16, "pack8": 8}


def _packed_shape(op: str, shape: Shape, layout: str, pad: tuple[int, int]) -> Shape:
    if len(shape) != 4 and (layout != "pack8" or not shape):
        raise ValueError(f"{op}: {layout} holds {'one axis or more' if layout == 'pack8' else 'NCHW'}, got {shape}")
    if layout == "NC16HW16":
        return shape[0], ceil_div(shape[1], 16), shape[2], shape[3] + sum(pad), 16
    if any(pad):
        raise ValueError(f"{op}: only NC16HW16 has pad columns, got {layout} with pad {pad}")
    if layout == "NC4HW4":
        return ceil_div(shape[1], 4), shape[0], *shape[2:], 4
    return ceil_div(shape[0], 8), *shape[1:], 8


def _in_lanes(view: View, layout: str, first: int, slices: int, lanes: int) -> View:
    """Some slices of an unpacked array, each of `lanes` channels, with its axes in the packed order."""
    if layout == "NC4HW4":
        view = view.swap(0, 1)
    axis, start = int(layout == "NC16HW16"), first * _LANES[layout]
    view = view.slice(axis, start, start + slices * lanes).unflatten(axis, slices)
    return view.transpose([*range(axis + 1), *range(axis + 2, view.ndim), axis + 1])


def _slice_runs(shape: Shape, layout: str) -> list[tuple[int, int, int]]:
    """(first, slices, lanes) for the full slices, and for a last one that is partly filled."""
    full, left = divmod(shape[layout != "pack8"], _LANES[layout])
    return [run for run in ((0, full, _LANES[layout]), (full, 1, left)) if run[1] and run[2]]


def _lower_pack(builder: Builder, sink: Sink, x: View, layout: str, pad: tuple[int, int]) -> None:
    before = [pad[0] if axis == 3 else 0 for axis in range(sink.view.ndim)]
    for first, slices, lanes in _slice_runs(x.shape, layout):
        part = sink.rearrange(partial(View.slice, axis=int(layout == "NC16HW16"), start=first, stop=first + slices))
        pad_into(builder, part, _in_lanes(x, layout, first, slices, lanes), before, "constant", Scalar.of(0, x.dtype))


def _check_pack(x: View, layout: str, pad: tuple[int, int]) -> View:
    return dense(checked_shape("pack", _packed_shape("pack", x.shape, layout, pad)), x.dtype)


def _check_unpack(x: View, layout: str, shape: Shape, pad: tuple[int, int]) -> View:
    packed = _packed_shape("unpack", shape, layout, pad)
    if x.shape != packed:
        raise ValueError(f"unpack: shape {shape} in {layout} has shape {packed}, got {x.shape}")
    return dense(shape, x.dtype)


def _lower_unpack(builder: Builder, sink: Sink, x: View, layout: str, shape: Shape, pad: tuple[int, int]) -> None:
    if layout == "NC16HW16":
        x = x.slice(3, pad[0], pad[0] + shape[3])
    for first, slices, lanes in _slice_runs(shape, layout):
        part = x.slice(int(layout == "NC16HW16"), first, first + slices).slice(-1, 0, lanes)
        compute(
            builder, sink.rearrange(partial(_in_lanes, layout=layout, first=first, slices=slices, lanes=lanes)), part
        )


PACK = Op("pack", _check_pack, _lower_pack)
UNPACK = Op("unpack", _check_unpack, _lower_unpack)


def pack(x: ArrayLike, layout: str, *, pad: tuple[int, int] = (0, 0)) -> Array:
    """Move channels into zero-filled lanes, as MNN and ncnn store them.

    "NC4HW4" gives [C/4, N, H, W, 4]; "NC16HW16" gives [N, C/16, H, left + W + right, 16], where `pad` is
    (left, right); "pack8" packs the first axis of any array into [A/8, ..., 8].
    """
    layout = one_of("pack", "layout", layout, tuple(_LANES))
    return apply(PACK, operand("pack", x), layout=layout, pad=pair("pack", "pad", pad, 0))


def unpack(x: ArrayLike, layout: str, shape: Any, *, pad: tuple[int, int] = (0, 0)) -> Array:
    """The array of `shape` that `pack` turned into x."""
    layout, sizes = one_of("unpack", "layout", layout, tuple(_LANES)), checked_shape("unpack", shape)
    return apply(UNPACK, operand("unpack", x), layout=layout, shape=sizes, pad=pair("unpack", "pad", pad, 0))
