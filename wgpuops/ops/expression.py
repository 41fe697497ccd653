"""Arithmetic on one element, as data: what elementwise ops are, and what other kernels apply as they load or store."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from wgpuops.ops.dtypes import FLOAT16, FLOAT32, LONG, UINT32, UINT64, DType, wgsl_type
from wgpuops.ops.view import View
from wgpuops.sizes import float_bits, rounded_to, varies


class Scalar(NamedTuple):
    """A number that travels in a launch's parameters. Held as bits so that NaN and -0.0 make sound cache keys."""

    bits: int
    dtype: DType

    @classmethod
    def of(cls, value: float, dtype: DType = FLOAT32) -> "Scalar":
        if varies(value):
            if dtype.kind != "f":
                return cls(math.trunc(value), dtype)
            return cls(float_bits(rounded_to(16, value) if dtype == FLOAT16 else value), dtype)
        if dtype.kind != "f":
            return cls(int(value) % (1 << max(32, 8 * dtype.itemsize)), dtype)
        with np.errstate(over="ignore"):
            return cls(int(np.float32(dtype.type(value)).view(np.uint32)), dtype)

    @property
    def value(self) -> float:
        bits = int(self.bits) % (1 << 64)
        word = np.uint32(bits).view(FLOAT32) if self.dtype.kind == "f" else np.uint64(bits)
        value: float = word.astype(self.dtype).item()
        return value


class Result(NamedTuple):
    """Stands for the value that a kernel has just computed."""

    dtype: DType


class Expr(NamedTuple):
    """`formula` is WGSL with {0}, {1}... for the arguments. It may call the functions in wgsl/core/math.wgsl."""

    formula: str
    args: tuple["Term", ...]
    dtype: DType


Term: TypeAlias = Expr | View | Scalar | Result


def leaves(term: Term) -> Iterator[View | Scalar | Result]:
    if isinstance(term, Expr):
        for arg in term.args:
            yield from leaves(arg)
    else:
        yield term


def views(term: Term) -> list[View]:
    """The distinct arrays that a term reads."""
    return list(dict.fromkeys(leaf for leaf in leaves(term) if isinstance(leaf, View)))


def substitute(term: Term, replace: Callable[[View | Scalar | Result], Term]) -> Term:
    if isinstance(term, Expr):
        return Expr(term.formula, tuple(substitute(arg, replace) for arg in term.args), term.dtype)
    return replace(term)


def rearrange(term: Term, change: Callable[[View], View]) -> Term:
    return substitute(term, lambda leaf: change(leaf) if isinstance(leaf, View) else leaf)


def cast(term: Term, dtype: DType) -> Term:
    """Convert as NumPy's astype does, rounding or wrapping to what `dtype` can hold."""
    if term.dtype == dtype:
        return term
    formula = _conversion(term.dtype, dtype)
    if dtype == FLOAT16:
        formula = f"round_to_half({formula})"
    elif dtype.kind in "iu" and (spare := 32 - 8 * dtype.itemsize) > 0 and not np.can_cast(term.dtype, dtype):
        formula = f"({formula} << {spare}u) >> {spare}u" if dtype.kind == "i" else f"{formula} & {np.iinfo(dtype).max}"
    return Expr(formula, (term,), dtype)


# Between the types that shaders compute in.
_CONVERSIONS = {
    ("f32", "bool"): "is_nonzero({0})",
    ("f32", "i32"): "int_from_float({0})",
    ("f32", LONG): "long_from_float({0})",
    ("i32", "bool"): "{0} != 0",
    ("i32", "f32"): "f32({0})",
    ("i32", LONG): "long_from_int({0})",
    ("bool", "f32"): "f32({0})",
    ("bool", "i32"): "i32({0})",
    ("bool", LONG): "vec2(u32({0}), 0u)",
    (LONG, "bool"): "!long_is_zero({0})",
    (LONG, "f32"): "long_to_float({0})",
    (LONG, "i32"): "i32({0}.x)",
}
# Where an unsigned dtype's top bit, which those take for a sign, matters.
_FROM_UNSIGNED = {
    (UINT32, "f32"): "f32(u32({0}))",
    (UINT32, LONG): "vec2(u32({0}), 0u)",
    (UINT64, "f32"): "ulong_to_float({0})",
}
_FLOAT_TO_UNSIGNED = {UINT32: "i32(long_from_float({0}).x)", UINT64: "ulong_from_float({0})"}


def _conversion(source: DType, target: DType) -> str:
    if source.kind == "f" and target in _FLOAT_TO_UNSIGNED:
        return _FLOAT_TO_UNSIGNED[target]
    plain = _CONVERSIONS.get((wgsl_type(source), wgsl_type(target)), "{0}")
    return _FROM_UNSIGNED.get((source, wgsl_type(target)), plain)


def as_stored(term: Term, dtype: DType | None = None) -> Term:
    """The value that `term` would have after a trip through memory, so that fusing changes no result."""
    return Expr("round_to_half({0})", (term,), FLOAT16) if FLOAT16 in (term.dtype, dtype) else term


class Sink(NamedTuple):
    """Where a kernel's results go: each passes through `value`, whose arrays have the shape of `view`."""

    view: View
    value: Term

    @classmethod
    def into(cls, view: View) -> "Sink":
        return cls(view, Result(view.dtype))

    def rearrange(self, change: Callable[[View], View]) -> "Sink":
        return Sink(change(self.view), rearrange(self.value, change))

    def after(self, first: Term) -> "Sink":
        """The sink that receives `first`, itself a term of arrays or of the kernel's Result."""
        return Sink(self.view, substitute(self.value, lambda leaf: first if isinstance(leaf, Result) else leaf))


RESULT = Result(FLOAT32)


def plus(term: Term, addend: Term | None) -> Term:
    formula = "long_add({0}, {1})" if wgsl_type(term.dtype) == LONG else "{0} + {1}"
    return term if addend is None else Expr(formula, (term, addend), term.dtype)


def times(term: Term, factor: Term | None) -> Term:
    formula = "long_multiply({0}, {1})" if wgsl_type(term.dtype) == LONG else "{0} * {1}"
    return term if factor is None else Expr(formula, (term, factor), term.dtype)


def averaged(total: Term, count: int) -> Term:
    """Multiplying by 1 / count would leave the mean of 41 ones short of 1."""
    return Expr("refined_quotient({0}, {1})", (total, Scalar.of(count)), total.dtype)
