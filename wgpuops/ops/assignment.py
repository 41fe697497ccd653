"""Writes to arrays: of a whole view, of an op's result, and of the rows that indices name."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgpuops.ops.arguments import broadcast_shapes
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import array
from wgpuops.ops.dispatch import ArrayLike, Operand, apply, operand, write
from wgpuops.ops.dtypes import DType, host_array
from wgpuops.ops.expression import Scalar, Sink, Term, cast
from wgpuops.ops.interception import interceptor
from wgpuops.ops.linear_algebra import matmul
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import compute
from wgpuops.ops.lowering.lookups import scatter
from wgpuops.ops.node import Input, Op
from wgpuops.ops.pointwise_rules import BINARY, spread
from wgpuops.ops.positions import Indices
from wgpuops.ops.view import Shape, View

Value = Array | NDArray[Any] | Scalar


def _first(**attributes: Any) -> tuple[int]:
    return (0,)


def _target(target: View, *inputs: Input, **attributes: Any) -> View:
    return target


def _assigned(shape: Shape, target: View, value: View | Scalar) -> Term:
    return spread(value, shape, target.dtype)


def _lower_assign(builder: Builder, sink: Sink, target: View, value: View | Scalar) -> None:
    compute(builder, sink, _assigned(target.shape, target, value))


def _lower_scatter(
    builder: Builder, sink: Sink, target: View, rows: View, values: View | Scalar, picked: int, distinct: bool
) -> None:
    if rows.size:
        term = spread(values, (*rows.shape, *target.shape[picked:]), target.dtype)
        scatter(builder, target, rows, term, picked, distinct)


ASSIGN = Op("assign", _target, _lower_assign, _assigned, overwrites=_first)
SCATTER = Op("scatter", _target, _lower_scatter, overwrites=_first)


@cache
def _in_place(op: Op) -> Op:
    """An elementwise op that stores straight into its target, as fusion would have it."""
    expression = op.expression
    assert expression is not None

    def check(target: View, *inputs: Input) -> View:
        _check_update(op.name, target, op.check(*inputs))
        return target

    def lower(builder: Builder, sink: Sink, target: View, *inputs: Input) -> None:
        compute(builder, sink, cast(expression(target.shape, *inputs), target.dtype))

    return Op(op.name, check, lower, overwrites=_first)


def _check_update(op: str, target: Array | View, result: Array | View) -> None:
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise TypeError(f"{op}: a {result.dtype} result cannot be stored in place in an array of {target.dtype}")
    if broadcast_shapes(op, result.shape, target.shape) != target.shape:
        raise ValueError(f"{op}: a result of shape {result.shape} cannot be stored in place in shape {target.shape}")


def expect_writable(op: str, target: Array) -> None:
    if target._is_read_only:
        raise ValueError(f"{op}: a broadcast array or a model's cache is read-only, as are its views; write to a copy")


def value_for(op: str, value: ArrayLike, dtype: DType, shape: Shape) -> Value:
    """What is assigned to elements of this dtype and shape, checked."""
    found = value if type(value) is Array else operand(op, host_array(op, value, dtype))
    if isinstance(found, np.ndarray) and not found.ndim:
        return Scalar.of(found.item(), dtype)
    spare = max(found.ndim - len(shape), 0)
    fits = zip(reversed(found.shape), reversed((1,) * spare + shape), strict=False)
    if any(size not in (1, wanted) for size, wanted in fits):
        raise ValueError(f"{op}: values of shape {found.shape} do not broadcast to the selected shape {shape}")
    return found.reshape(found.shape[spare:]) if spare else found


def _apart_from(target: Array, value: Operand, *, in_step: bool) -> Operand:
    """A shader cannot read the buffer that it writes, unless each thread reads `in_step` just what it will write."""
    if not isinstance(value, Array) or value._storage is not target._storage:
        return value
    if in_step and _canonical(value)._view == _canonical(target)._view:
        return _canonical(target)
    return array(value)


def _canonical(target: Array) -> Array:
    """With the strides of its axes of size 1 zeroed, as broadcasting leaves them, so that equal views compare equal."""
    return Array(target._storage, target._view.broadcast_to(target.shape)) if 1 in target.shape else target


def assign(target: Array, value: ArrayLike, op: str = "assign") -> None:
    """`target[...] = value`."""
    expect_writable(op, target)
    source = _apart_from(target, value_for(op, value, target.dtype, target.shape), in_step=True)
    # `x[key] += y` ends by assigning a view to itself.
    if not (isinstance(source, Array) and source._storage is target._storage):
        write(ASSIGN, _canonical(target), source)


def store(target: Array, op: Op, operands: Sequence[Operand]) -> Array:
    """Store an elementwise op's result in `target`, by NumPy's rule for `out=`."""
    expect_writable(op.name, target)
    if interceptor.get() is not None:
        return store_result(op.name, target, apply(op, *operands))
    write(_in_place(op), _canonical(target), *[_apart_from(target, each, in_step=True) for each in operands])
    return target


def store_result(op: str, target: Array, result: Array) -> Array:
    _check_update(op, target, result)
    assign(target, result, op)
    return target


def update(name: str, target: Array, other: ArrayLike) -> Array:
    """`target += other`, or the same for another binary op."""
    if name != "matmul":
        return store(target, BINARY[name].op, BINARY[name].operands(target, other))
    if (result := matmul(target, other)).shape != target.shape:
        raise ValueError(f"matmul: a result of shape {result.shape} cannot be stored in place in shape {target.shape}")
    return store_result(name, target, result)


def assign_rows(target: Array, picked: int, rows: Indices, values: Value) -> None:
    """Assign at `rows`, which are positions over the first `picked` axes of the target."""
    distinct = isinstance(rows, np.ndarray) and len(np.unique(rows)) == rows.size
    write(SCATTER, target, rows, _apart_from(target, values, in_step=False), picked=picked, distinct=distinct)


def host_target(where: str, value: Any) -> NDArray[Any]:
    """The memory of a host array that a kernel or a compiled function writes."""
    target = np.asarray(value)
    if target.size and not np.may_share_memory(target, np.asarray(value)):
        raise TypeError(f"{where} is written, so it must be an array, not a {type(value).__name__}")
    if not target.flags.writeable:
        raise ValueError(f"{where} is written, but this NumPy array is read-only")
    return target


def write_back(target: NDArray[Any], sent: NDArray[Any], result: NDArray[Any]) -> None:
    """`sent` is `target` as it was uploaded. Unchanged elements keep the precision that was lost on the way."""
    if target.dtype == sent.dtype:
        target[...] = result
    else:
        bits = f"u{sent.itemsize}"
        with np.errstate(over="ignore"):
            np.copyto(target, result, "unsafe", where=result.view(bits) != sent.view(bits))
