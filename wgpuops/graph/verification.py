"""`wo.verify`: finds the first op of a function that goes wrong."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgpuops.graph import trees
from wgpuops.graph.compiled import Compiled
from wgpuops.graph.declarations import declare
from wgpuops.graph.interpreter import define, is_defined
from wgpuops.graph.tables import table
from wgpuops.ops.arrays import Array
from wgpuops.ops.assignment import host_target, write_back
from wgpuops.ops.creation import as_array
from wgpuops.ops.dispatch import Operand, apply, host_buffer, host_view, run_now, write_now
from wgpuops.ops.dtypes import host_array
from wgpuops.ops.expression import Scalar
from wgpuops.ops.interception import interceptor
from wgpuops.ops.node import Op
from wgpuops.places import caller
from wgpuops.reference import ELEMENTWISE, max_error, tolerance
from wgpuops.runtime import current_device

# When the terms of these cancel, float32's error is relative to the terms and not to their sum.
_SUMS = {"sum", "mean", "matmul", "linear", "conv2d", "conv_transpose2d", "avg_pool2d", "adaptive_avg_pool2d"}
_SUM_ROUNDING = 2.0**-22
_PRODUCTS = {"matmul", "linear", "conv2d", "conv_transpose2d"}


class Check(NamedTuple):
    op: str
    shape: tuple[int, ...]
    dtype: str
    # The file and line that called the op.
    where: str
    # None for a Kernel, which has no definition.
    error: float | None
    # None if all is well.
    problem: str | None


class Verification(tuple[Check, ...]):
    """One row for each op, in the order that they ran. True if none has a problem."""

    @property
    def first(self) -> Check | None:
        """The first op with a problem."""
        return next((check for check in self if check.problem), None)

    @property
    def ok(self) -> bool:
        return self.first is None

    def __bool__(self) -> bool:
        return self.ok

    def table(self) -> str:
        rows = [
            (
                str(index),
                check.op,
                f"{check.dtype} {'x'.join(map(str, check.shape))}",
                "" if check.error is None else f"{check.error:.1e}",
                check.where,
                check.problem or ("no definition" if check.error is None else ""),
            )
            for index, check in enumerate(self)
        ]
        return table([("#", "op", "result", "error", "called at", ""), *rows], "><<><<")

    def __repr__(self) -> str:
        if first := self.first:
            return (
                f"op {self.index(first)} of {len(self)}, {first.op} at {first.where},"
                f" with a {first.dtype} result of shape {first.shape}, {first.problem}"
            )
        errors = [check.error for check in self if check.error is not None]
        undefined = f"; {len(self) - len(errors)} more have no definition" if len(errors) < len(self) else ""
        return f"ok: {len(errors)} ops match their definitions, largest error {max(errors, default=0):.1e}{undefined}"


class _Verifier:
    def __init__(self, fast: bool) -> None:
        self.checks: list[Check] = []
        self._fast = fast

    def constant(self, data: NDArray[Any], key: str | None = None) -> Array:
        return Array(current_device().upload(host_buffer(data)), host_view(data))

    def read(self, array: Array) -> None:
        pass

    def apply(self, op: Op, operands: Sequence[Operand], attributes: Mapping[str, Any]) -> Array:
        fast = self._fast and _may_round(op, operands)
        result = (_run_fast if fast else run_now)(op, operands, attributes)
        self._check(op, _on_host(operands), attributes, result, fast)
        return result

    def write(self, op: Op, operands: Sequence[Operand], attributes: Mapping[str, Any]) -> None:
        assert op.overwrites is not None
        before = _on_host(operands)
        write_now(op, operands, attributes)
        for position in op.overwrites(**attributes):
            target = operands[position]
            assert isinstance(target, Array)
            self._check(op, before, attributes, target)

    def _check(
        self, op: Op, given: Sequence[Any], attributes: Mapping[str, Any], result: Array, fast: bool = False
    ) -> None:
        error, problem = _judge(op, given, attributes, result.numpy(), fast)
        self.checks.append(Check(op.name, result.shape, result.dtype.name, caller(), error, problem))


def _may_round(op: Op, operands: Sequence[Operand]) -> bool:
    if op.name in _PRODUCTS:
        return all(each is not None and each.dtype == np.float16 for each in operands[:2])
    return op.name == "quantized_linear"


def _run_fast(op: Op, operands: Sequence[Operand], attributes: Mapping[str, Any]) -> Array:
    """Only a plan has packed arithmetic."""
    token = interceptor.set(None)
    try:
        result: Array = Compiled(partial(apply, op, **attributes), precision="fast")(*operands)
        return result
    finally:
        interceptor.reset(token)


def _on_host(operands: Sequence[Operand]) -> list[NDArray[Any] | Scalar | None]:
    return [each.numpy() if isinstance(each, Array) else each for each in operands]


def _judge(
    op: Op,
    given: Sequence[NDArray[Any] | Scalar | None],
    attributes: Mapping[str, Any],
    actual: NDArray[Any],
    fast: bool,
) -> tuple[float | None, str | None]:
    values = [each.value if isinstance(each, Scalar) else each for each in given if each is not None]
    expected = define(op, given, attributes) if is_defined(op) else None
    error = None if expected is None else max_error(actual, expected, elementwise=op.name in ELEMENTWISE)
    if np.isnan(actual).any() and not any(np.isnan(each).any() for each in values):
        return error, f"makes a NaN at index {_first_index(np.isnan(actual))}"
    if expected is None or error is None:
        return None, None
    # The definition of astype rounds to the new dtype, and so overflows too.
    exact = np.broadcast_to(values[-1], actual.shape) if op.name in ("astype", "assign") else expected
    if (overflows := np.isinf(actual) & np.isfinite(exact)).any():
        index = _first_index(overflows)
        return error, f"overflows {actual.dtype}: the value at index {index} is {exact[index]:.6g}"
    limit = tolerance(actual.dtype, winograd=attributes.get("algorithm", "direct") != "direct", fast=fast)
    if error <= limit:
        return error, None
    with np.errstate(all="ignore"):
        difference = np.nan_to_num(np.abs(actual.astype(np.float64) - expected), nan=0.0)
    if op.name in _SUMS and actual.dtype.kind == "f" and np.isfinite(error):
        terms = define(op, [np.abs(each) if isinstance(each, np.ndarray) else each for each in given], attributes)
        if difference.max() <= _SUM_ROUNDING * terms.max():
            return error, None
    misplaced = np.isnan(actual) != np.isnan(expected)
    index = _first_index(misplaced if misplaced.any() else difference == difference.max())
    return error, (
        f"departs from its definition by {error:.1e}, past the limit of {limit:.0e}:"
        f" index {index} holds {actual[index]:.8g} in place of {expected[index]:.8g}"
    )


def _first_index(mask: NDArray[np.bool_]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(mask), np.shape(mask))))


def verify(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Verification:
    """Run a function op by op, comparing each result with the op's float64 definition on the same inputs.

    The result is true, as is its `ok`, unless an op departs from its definition, overflows or makes a NaN.
    Printing it names the first that does.
    """
    arrays: list[Any] = []
    arguments = trees.flatten_call(function, args, kwargs, arrays)
    if isinstance(function, Compiled) and function.sizes:
        declare(function.function, arguments, function.sizes).values([np.shape(each) for each in arrays])
    verifier = _Verifier(fast=isinstance(function, Compiled) and function.precision == "fast")
    token = interceptor.set(verifier)
    try:
        uploaded = [as_array("verify", each) for each in arrays]
        given, named = trees.unflatten(arguments, iter(uploaded))
        function(*given, **named)
        for original, each in zip(arrays, uploaded, strict=True):
            if each is not original and each._storage.version:
                write_back(host_target("verify: an argument", original), host_array("verify", original), each.numpy())
    finally:
        interceptor.reset(token)
    return Verification(verifier.checks)
