"""MNN's OpenCL kernels on images: matmul, the binary operators, PReLU and copy."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from wgpuops.reference.catalogue.files import BINARY, MATMUL
from wgpuops.reference.catalogue.mnn import activated, fill_lanes, up
from wgpuops.reference.catalogue.model import Case, Dispatch, Draw, Library, Op, Original, Trial, in_both_precisions, op
from wgpuops.reference.registry import Tensor

SHAPE = (2, 5, 3, 3)
WORKGROUP = (4, 4)


def _image(x: Tensor) -> Tensor:
    """[N, C, H, W] as an image N*H high and C4*W wide."""
    return fill_lanes(x, 1).transpose(0, 3, 1, 4, 2).reshape(x.shape[0] * x.shape[2], -1, 4).copy()


def _blank_image(draw: Draw, shape: Sequence[int]) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    n, c, h, w = shape

    def read(y: Tensor) -> Tensor:
        return y.reshape(n, h, -1, w, 4).transpose(0, 2, 4, 1, 3).reshape(n, -1, h, w)[:, :c]

    return draw.blank(n * h, up(c, 4) * w, 4), read


def _matmul(draw: Draw, kernel: str, biased: bool) -> Trial:
    rows, inner, columns = 19, 37, 21
    a, b, bias = draw(rows, inner), draw(inner, columns), draw(1, columns)
    y = draw.blank(rows, up(columns, 4), 4)
    operands = a.T if "transA" in kernel else a, b.T if "transB" in kernel else b, *([bias] if biased else [])
    grid = up(columns, 4), up(rows, 4) if "transA" in kernel else rows
    sizes = inner, up(inner, 4), *([rows] if "transA" in kernel else [])
    defines = {"FLOAT": "float", "FLOAT4": "float4", "RI_F": "read_imagef", "WI_F": "write_imagef"}
    library = Library(MATMUL, tuple((defines | ({"BIAS": "1"} if biased else {})).items()))
    dispatch = Dispatch(library, kernel, (*grid, *(fill_lanes(m, 1) for m in operands), y, *sizes), grid, WORKGROUP)
    equivalent = op.linear(a, b.T, bias[0]) if biased else op.matmul(a, b)
    return Trial((dispatch,), y, equivalent, lambda y: y.reshape(rows, -1)[:, :columns])


def _binary_library(draw: Draw, expression: str) -> Library:
    """Half images are read and written as float, which needs no half arithmetic."""
    scalar = "int" if draw.dtype.kind == "i" else "float"
    defines = {
        "OPERATOR": expression,
        "RI_DATA": f"read_image{scalar[0]}",
        "WI_DATA": f"write_image{scalar[0]}",
        "OUTPUT_TYPE_I4": f"{scalar}4",
        "CONVERT_OUTPUT_I4": f"convert_{scalar}4",
    }
    if scalar == "int" and expression == OPERATORS["MOD"].expression:
        defines["INT_COMPUTE_MOD"] = "1"
    return Library(BINARY, tuple(defines.items()))


def _any_values(draw: Draw) -> tuple[Tensor, Tensor]:
    return draw(*SHAPE), draw(*SHAPE)


def _with_ties_and_zeros(draw: Draw) -> tuple[Tensor, Tensor]:
    a, b = draw.integers(2, *SHAPE, low=-2, high=2).astype(draw.dtype)
    return a, b


def _positive_bases(draw: Draw) -> tuple[Tensor, Tensor]:
    return draw(*SHAPE, low=0.1, high=3), draw(*SHAPE)


def _inexact_quotients(draw: Draw) -> tuple[Tensor, Tensor]:
    """No quotient is whole: a GPU's division may fall on either side of one."""
    divisors = draw.integers(*SHAPE, low=4, high=16) * (2 * draw.integers(*SHAPE, low=0, high=1) - 1) / 8
    quotients = draw.integers(*SHAPE, low=-4, high=3) + draw.integers(*SHAPE, low=1, high=7) / 8
    return (divisors * quotients).astype(draw.dtype), divisors.astype(draw.dtype)


def _large_integers(draw: Draw) -> tuple[Tensor, Tensor]:
    divisors = draw.integers(*SHAPE, low=1, high=1000) * (2 * draw.integers(*SHAPE, low=0, high=1) - 1)
    return draw.integers(*SHAPE, low=-(2**26), high=2**26), divisors


def _as_float(name: str) -> Callable[[Any, Any], Op]:
    return lambda a, b: op.astype(getattr(op, name)(a, b), "float32")


def _guarded_divide(a: Any, b: Any) -> Op:
    return op.divide(op.multiply(a, op.sign(b)), op.maximum(op.abs(b), 1e-7))


def _add_through_float(a: Any, b: Any) -> Op:
    # Each astype gives the definition, which computes in float64, the same rounding as float32 has.
    total = op.add(op.astype(a, "float32"), op.astype(b, "float32"))
    return op.astype(op.astype(total, "float32"), "int32")


class Operator(NamedTuple):
    expression: str
    equivalent: Callable[..., Op]
    operands: Callable[[Draw], tuple[Tensor, Tensor]] = _any_values


_QUOTIENT = "in0 * sign(in1) / fmax(fabs(in1), (float4)1e-7f)"
_ANGLE = "(in1 == 0.0f ? sign(in0) * (PI / 2) : atan(in0 / in1) + (in1 < 0.0f ? sign(in0) * PI : (float4)0.0f))"
_COMPARISONS = {
    "GREATER": ">",
    "GREATER_EQUAL": ">=",
    "LESS": "<",
    "LESS_EQUAL": "<=",
    "EQUAL": "==",
    "NOT_EQUAL": "!=",
}
OPERATORS = {
    "ADD": Operator("in0 + in1", op.add),
    "SUB": Operator("in0 - in1", op.subtract),
    "MUL": Operator("in0 * in1", op.multiply),
    "POW": Operator("pow(in0, in1)", op.power, _positive_bases),
    "SquaredDifference": Operator("(in0 - in1) * (in0 - in1)", op.squared_difference),
    "MINIMUM": Operator("(in0 > in1 ? in1 : in0)", op.minimum),
    "MAXIMUM": Operator("(in0 > in1 ? in0 : in1)", op.maximum),
    # A vector comparison gives -1 for true.
    **{
        name: Operator(f"convert_float4(-(in0 {symbol} in1))", _as_float(name.lower()), _with_ties_and_zeros)
        for name, symbol in _COMPARISONS.items()
    },
    "REALDIV": Operator(_QUOTIENT, op.divide, _inexact_quotients),
    "REALDIV by zero": Operator(_QUOTIENT, _guarded_divide, _with_ties_and_zeros),
    "FLOORDIV": Operator(f"floor({_QUOTIENT})", op.floor_divide, _inexact_quotients),
    # FLOORMOD is the same expression.
    "MOD": Operator(f"in0 - in1 * floor({_QUOTIENT})", op.mod, _inexact_quotients),
    "ATAN2": Operator(_ANGLE, op.arctan2),
    "ATAN2 on the axes": Operator(
        _ANGLE, lambda a, b: op.where(op.equal(a, 0.0), 0.0, op.arctan2(a, b)), _with_ties_and_zeros
    ),
}


def _binary(draw: Draw, operator: Operator, single: int | None = None, activation: str = "none") -> Trial:
    """`single` is the operand, if any, that has one element."""
    n, c, h, w = SHAPE
    operands = [x[:1, :1, :1, :1] if index == single else x for index, x in enumerate(operator.operands(draw))]
    y, read = _blank_image(draw, SHAPE)
    grid = y.shape[1], y.shape[0]
    is_full = int(single != 0), int(single != 1)
    arguments = *grid, *map(_image, operands), y, (n, h, w, up(c, 4)), is_full, int(activation == "relu")
    dispatch = Dispatch(_binary_library(draw, operator.expression), "binary", arguments, grid, WORKGROUP)
    return Trial((dispatch,), y, activated(operator.equivalent(*operands), activation), read)


def _binary_cases() -> list[Case]:
    subtract = partial(_binary, operator=OPERATORS["SUB"])
    remainder = partial(_binary, operator=OPERATORS["MOD"]._replace(operands=_large_integers))
    return [
        *(Case(name, partial(_binary, operator=operator)) for name, operator in OPERATORS.items()),
        Case("SUB", subtract, "float16"),
        Case("SUB, relu", partial(subtract, activation="relu")),
        Case("SUB from one value", partial(subtract, single=0)),
        Case("SUB of one value", partial(subtract, single=1)),
        Case("ADD", partial(_binary, operator=Operator("in0 + in1", _add_through_float, _large_integers)), "int32"),
        Case("MOD", remainder, "int32"),
        Case("MOD of one value", partial(remainder, single=0), "int32"),
        Case("MOD by one value, relu", partial(remainder, single=1, activation="relu"), "int32"),
    ]


_PRELU = "(in0 >= 0.0f ? in0 : in0 * in1)"


def _prelu(draw: Draw) -> Trial:
    n, c, h, w = SHAPE
    x, slopes = draw(*SHAPE), draw(c)
    y, read = _blank_image(draw, SHAPE)
    arguments = _image(x), fill_lanes(slopes[None], 1), y, (n, h, w, up(c, 4)), (1, 1), (0, 0, 0, 1)
    dispatch = Dispatch(_binary_library(draw, _PRELU), "binary_prelu", arguments, y.shape[1::-1], WORKGROUP)
    return Trial((dispatch,), y, op.prelu(x, slopes), read)


def _copy(draw: Draw) -> Trial:
    x, y = draw(3, 5, 4), draw.blank(3, 5, 4)
    return Trial((Dispatch(_binary_library(draw, _PRELU), "imageCopy", (x, y), (5, 3), (1, 1)),), y, op.copy(x))


def _copy_into_larger(draw: Draw) -> Trial:
    x, y = draw(2, 2, 4), np.full((3, 3, 4), 7, draw.dtype)
    dispatch = Dispatch(_binary_library(draw, _PRELU), "imageCopy", (x, y), (3, 2), (1, 1))
    return Trial((dispatch,), y, op.pad(x, (0, 0, 0, 1, 0, 1), value=7.0))


ORIGINALS = [
    *(
        Original(
            MATMUL,
            kernel,
            [
                Case("plain", partial(_matmul, kernel=kernel, biased=False)),
                *in_both_precisions("bias", partial(_matmul, kernel=kernel, biased=True)),
            ],
        )
        for kernel in ("matmul", "matmul_transB", "matmul_transA", "matmul_transA_transB")
    ),
    Original(BINARY, "binary", _binary_cases()),
    Original(BINARY, "binary_prelu", in_both_precisions("batch 2", _prelu)),
    Original(
        BINARY,
        "imageCopy",
        [
            *in_both_precisions("whole image", _copy),
            Case(
                "2x2 into 3x3",
                _copy_into_larger,
                defect="Stops only where both coordinates are outside the source, so it writes zeros beyond it.",
            ),
        ],
    ),
]
