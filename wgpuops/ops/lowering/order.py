"""Signed integers that are in the same order as the values of any dtype, so that kernels compare only those."""

from wgpuops.ops.dtypes import INT32, INT64, UINT32, UINT64, DType
from wgpuops.ops.expression import Expr, Term, cast

_TOP_BIT_FLIPPED = {UINT32: "{0} ^ (-2147483647 - 1)", UINT64: "{0} ^ vec2(0u, 0x80000000u)"}


def key_dtype(dtype: DType) -> DType:
    return INT64 if dtype.itemsize == 8 else INT32


def exact_key(term: Term) -> Term:
    """A key that `from_exact_key` undoes. NaNs are greatest, and -0.0 is less than 0.0."""
    if term.dtype.kind == "f":
        return Expr("rising_key({0})", (term,), INT32)
    if term.dtype in _TOP_BIT_FLIPPED:
        return Expr(_TOP_BIT_FLIPPED[term.dtype], (term,), key_dtype(term.dtype))
    return cast(term, key_dtype(term.dtype))


def from_exact_key(key: Term, dtype: DType) -> Term:
    if dtype.kind == "f":
        return Expr("from_rising_key({0})", (key,), dtype)
    return Expr(_TOP_BIT_FLIPPED[dtype], (key,), dtype) if dtype in _TOP_BIT_FLIPPED else cast(key, dtype)


def order_key(term: Term) -> Term:
    """A key that is the same for both zeros, and for all NaNs."""
    return Expr("order_key({0})", (term,), INT32) if term.dtype.kind == "f" else exact_key(term)


def lose_digits(*dtypes: DType) -> bool:
    """Whether these are floats and long integers, whose common dtype cannot tell all of their values apart."""
    return any(each.kind == "f" for each in dtypes) and any(each.kind != "f" and each.itemsize >= 4 for each in dtypes)


def wide_key(term: Term) -> Term:
    """An `order_key` under which floats and integers compare with each other."""
    if term.dtype.kind == "f":
        return Expr("float_wide_key({0})", (term,), INT64)
    if term.dtype == UINT64:
        return Expr("ulong_wide_key({0})", (term,), INT64)
    return Expr("long_wide_key({0})", (cast(term, INT64),), INT64)


def reversed_key(key: Term) -> Term:
    return Expr("~{0}", (key,), key.dtype)


def mirrored(term: Term) -> Term:
    """Values of the same dtype in the opposite order, but NaN stays NaN. Doing it twice changes nothing."""
    if term.dtype.kind == "f":
        return Expr("times_sign_of({0}, -1.0)", (term,), term.dtype)
    if term.dtype.kind == "b":
        return Expr("!{0}", (term,), term.dtype)
    return from_exact_key(reversed_key(exact_key(term)), term.dtype)
