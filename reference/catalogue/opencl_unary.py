"""MNN's OpenCL unary operators, between buffers that pack 4 or 16 channels."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from wgpuops.reference.catalogue.files import UNARY
from wgpuops.reference.catalogue.mnn import blank_nc4hw4, fill_lanes, nc4hw4, up
from wgpuops.reference.catalogue.model import Bound, Case, Dispatch, Draw, Library, Op, Original, Trial, op
from wgpuops.reference.registry import Tensor

Pair = tuple[int, int]


class Operator(NamedTuple):
    expression: str
    equivalent: Callable[..., Op]
    low: float = -4
    high: float = 4
    in_quarters: bool = False
    """Inputs are multiples of 0.25, so that zeros, halves and whole numbers come up."""
    bound: Bound | None = None


def _round_halves_away(x: Any) -> Op:
    return op.multiply(op.sign(x), op.floor(op.add(op.abs(x), 0.5)))


_SOFTPLUS = "(in > 0.0f ? in + native_log(1.0f + native_exp(-in)) : native_log(1.0f + native_exp(in)))"
_HARDSWISH = "(in <= -3.0f ? (float4)0.0f : in >= 3.0f ? in : in * (in + 3.0f) / 6.0f)"
# ERFINV is absent: the host names a function for it that the file does not define.
OPERATORS = {
    "ABS": Operator("fabs(in)", op.abs),
    "NEG": Operator("-in", op.negative),
    "SQUARE": Operator("in * in", op.square),
    "SQRT": Operator("sqrt(in)", op.sqrt, low=0),
    "RSQRT": Operator("rsqrt(fmax(in, (float4)1e-6f))", lambda x: op.rsqrt(op.maximum(x, 1e-6)), low=-1),
    "RECIPROCAL": Operator("native_recip(in)", op.reciprocal),
    "EXP": Operator("exp(in)", op.exp),
    "EXPM1": Operator("expm1(in)", op.expm1),
    "LOG": Operator("native_log(fmax(in, (float4)1e-7f))", lambda x: op.log(op.maximum(x, 1e-7)), low=-1),
    "LOG1P": Operator("log1p(in)", op.log1p, low=-0.9),
    "SIN": Operator("sin(in)", op.sin),
    "COS": Operator("cos(in)", op.cos),
    "TAN": Operator("tan(in)", op.tan, low=-1.4, high=1.4),
    "ATAN": Operator("atan(in)", op.arctan),
    "SINH": Operator("sinh(in)", op.sinh),
    "COSH": Operator("cosh(in)", op.cosh),
    "TANH": Operator("tanh(in)", op.tanh),
    "ASINH": Operator("asinh(in)", op.arcsinh),
    "ACOSH": Operator("acosh(in)", op.arccosh, low=1),
    "ATANH": Operator("atanh(in)", op.arctanh, low=-0.95, high=0.95),
    "CEIL": Operator("ceil(in)", op.ceil, in_quarters=True),
    "FLOOR": Operator("floor(in)", op.floor, in_quarters=True),
    "ROUND": Operator("round(in)", _round_halves_away, in_quarters=True),
    "SIGN": Operator("sign(in)", op.sign, in_quarters=True),
    "ERF": Operator("erf(in)", op.erf),
    "ERFC": Operator("erfc(in)", op.erfc),
    "SIGMOID": Operator("native_recip(1.0f + native_exp(-in))", op.sigmoid),
    "SILU": Operator("in * native_recip(1.0f + native_exp(-in))", op.silu),
    "BNLL": Operator(_SOFTPLUS, op.softplus),
    "HARDSWISH": Operator(_HARDSWISH, op.hardswish),
    "GELU": Operator(
        "gelu(in)",
        lambda x: op.gelu(x, approximate="tanh"),
        bound=Bound(2e-3, "The original approximates tanh by a ratio of polynomials, which is up to 1.9e-4 off."),
    ),
    "GELU_STANDARD": Operator("0.5f * in * (1.0f + erf(in * 0.70710678f))", op.gelu),
}
_FLOAT_MACROS = (
    ("INPUT_TYPE", "float"),
    ("OUTPUT_TYPE", "float"),
    ("OUTPUT_TYPE4", "float4"),
    ("CONVERT_OUTPUT4", "convert_float4"),
    ("INTEL_DATA", "uint"),
    ("AS_INPUT_DATA4", "as_float4"),
    ("AS_OUTPUT_DATA4", "as_uint4"),
    ("INTEL_SUB_GROUP_READ4", "intel_sub_group_block_read4"),
    ("INTEL_SUB_GROUP_WRITE4", "intel_sub_group_block_write4"),
)


def _nc16hw16(x: Tensor, pad: Pair) -> Tensor:
    """[N, C, H, W] as [N, C16, H, left + W + right, 16]."""
    return fill_lanes(np.pad(x, [(0, 0), (0, 0), (0, 0), pad]), 1, 16).transpose(0, 1, 3, 4, 2).copy()


def _unary(
    draw: Draw,
    lanes: Pair,
    shape: tuple[int, int, int, int],
    operator: Operator = OPERATORS["NEG"],
    in_pad: Pair = (0, 0),
    out_pad: Pair = (0, 0),
    as_stored: bool = False,
) -> Trial:
    """`lanes` is the packing of the input and of the output. With `as_stored`, ops unpack and pack too."""
    n, c, h, w = shape
    x = draw(*shape, low=operator.low, high=operator.high)
    if operator.in_quarters:
        x = np.round(x * 4) / 4
    if lanes[0] == 4:
        stored, grid, workgroup = nc4hw4(x), (up(c, 4), w, n * h), (2, 2, 2)
    else:
        stored, grid, workgroup = _nc16hw16(x, in_pad), (16 * up(c, 16), up(w, 4), n * h), (16, 1, 1)
    y, read = blank_nc4hw4(draw, shape) if lanes[1] == 4 else _blank_nc16hw16(draw, (n, c, h, w + sum(out_pad)))
    library = Library(UNARY, (("OPERATOR", operator.expression), *_FLOAT_MACROS))
    arguments = *grid, stored, y, w, h, c, n, *in_pad, *out_pad
    dispatches = (Dispatch(library, _kernel(lanes), arguments, grid, workgroup),)
    if as_stored:
        source, target = (f"NC{count}HW{count}" for count in lanes)
        result = operator.equivalent(op.unpack(stored, source, shape, pad=in_pad))
        return Trial(dispatches, y, op.pack(result, target, pad=out_pad))
    result = operator.equivalent(x)
    return Trial(dispatches, y, op.pad(result, out_pad) if any(out_pad) else result, read, operator.bound)


def _blank_nc16hw16(draw: Draw, shape: tuple[int, int, int, int]) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    n, c, h, w = shape
    return draw.blank(n, up(c, 16), h, w, 16), lambda y: y.transpose(0, 1, 4, 2, 3).reshape(n, -1, h, w)[:, :c]


def _kernel(lanes: Pair) -> str:
    return f"unary_buf_c{lanes[0]}_c{lanes[1]}"


def _original(lanes: Pair, shape: tuple[int, int, int, int], *defects: Case) -> Original:
    """`shape`, on which every operator runs, avoids the kernel's defects."""
    build = partial(_unary, lanes=lanes)
    in_pad, out_pad = ((1, 2) if lanes[0] == 16 else (0, 0)), ((2, 1) if lanes[1] == 16 else (0, 0))
    packed = partial(
        build, shape=(1 if lanes[0] == 16 else 2, 32, 2, 3), in_pad=in_pad, out_pad=out_pad, as_stored=True
    )
    cases = [Case(name, partial(build, shape=shape, operator=operator)) for name, operator in OPERATORS.items()]
    return Original(UNARY, _kernel(lanes), [*cases, Case("packed, with pad columns", packed), *defects])


ORIGINALS = [
    _original((4, 4), (2, 5, 3, 3)),
    _original((4, 16), (2, 17, 1, 3)),
    _original(
        (16, 16),
        (2, 17, 1, 5),
        Case(
            "batch 2, output padded",
            partial(_unary, lanes=(16, 16), shape=(2, 2, 1, 1), out_pad=(1, 0)),
            defect="From the second image on, the zeros meant for the pad columns go elsewhere.",
        ),
    ),
    _original(
        (16, 4),
        (1, 29, 1, 5),
        Case(
            "1 channel",
            partial(_unary, lanes=(16, 4), shape=(1, 1, 1, 1)),
            defect="Always writes slices in fours, so it writes past the end unless their number divides by 4.",
        ),
        Case(
            "batch 2",
            partial(_unary, lanes=(16, 4), shape=(2, 16, 1, 1)),
            defect="The step between slices leaves out the batch.",
            races=True,
        ),
    ),
]
