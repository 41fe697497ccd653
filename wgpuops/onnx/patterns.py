"""Finds the norms, GELU and attention that exporters spell out as many nodes, and puts the fused op in their place.

This runs for each set of input shapes, when every shape and every number that derives from one is known.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from wgpuops import ops
from wgpuops.onnx.network import Links, Step
from wgpuops.onnx.operators.normalization import normalize
from wgpuops.onnx.operators.products import swap_last
from wgpuops.onnx.operators.reductions import reduced_axes
from wgpuops.onnx.operators.registry import OPERATORS, Operator, Value, precise
from wgpuops.ops import Array
from wgpuops.ops.attention import masked_attention
from wgpuops.ops.lowering.attention_masks import ZeroRows

# The argument of erf or tanh in each form of GELU, as a polynomial of x.
_GELU_FORMS = {
    "Erf": ("none", (0, math.sqrt(0.5))),
    "Tanh": ("tanh", (0, math.sqrt(2 / math.pi), 0, 0.044715 * math.sqrt(2 / math.pi))),
}
# A factor further from 1 stays where it is: without it, the products might overflow or vanish.
_MOST_SCALE = 2.0**20
# No pattern is longer than this many steps.
_DEPTH = 8


def _attend(
    query: Array, keys: Array, value: Array, *terms: Value, scale: float, masking: Sequence[str], zero_rows: ZeroRows
) -> Array:
    """Any chain of additions and choices comes down to one of each."""
    bias: Any = None
    keep: Any = None
    fill: Any = None
    remaining = iter(terms)
    for how in masking:
        term = next(remaining)
        if how == "add":
            bias = term if bias is None else ops.add(precise(bias), term)
            fill = None if fill is None else ops.add(precise(fill), term)
        else:
            kept, filler = term if how == "keep" else ops.logical_not(term), next(remaining)
            keep, fill = (
                (kept, filler) if keep is None else (ops.logical_and(keep, kept), ops.where(kept, fill, filler))
            )
    return masked_attention(query, swap_last(keys), value, bias, keep=keep, fill=fill, scale=scale, zero_rows=zero_rows)


def _in_float32(function: Callable[..., Array], x: Array, **attributes: Any) -> Array:
    return function(precise(x), **attributes)


_ATTEND, _NORMALIZE = Operator.of("Attention, fused", _attend), Operator.of("Normalization, fused", normalize)
_SWAP = Operator.of("Transpose", swap_last)


class _Scores(NamedTuple):
    product: Step
    scale: float = 1.0
    masking: tuple[str, ...] = ()
    terms: tuple[str, ...] = ()


class _Matcher:
    """`values` holds NumPy arrays for what is known on the host, and traced Arrays for the rest."""

    def __init__(self, steps: Sequence[Step], values: Mapping[str, Any]) -> None:
        self._links, self._values = Links(steps), values
        self._fresh = (f"\0unscaled{number}" for number in itertools.count())

    def source(self, name: str) -> str:
        """A value, before any steps that pass it on or change only its precision."""
        while step := self._links.made_by(name, "Identity", "Dropout", "Cast", "CastLike"):
            if name != step.outputs[0] or {self._values[each].dtype.kind for each in (name, step.inputs[0])} != {"f"}:
                break
            name = step.inputs[0]
        return name

    def made_by(self, name: str, *names: str) -> Step | None:
        return self._links.made_by(self.source(name), *names)

    def number(self, name: str) -> float | None:
        value = self._values[name]
        return float(value.item()) if isinstance(value, np.ndarray) and value.size == 1 else None

    def either_way(self, name: str, op: str) -> Iterator[tuple[str, str]]:
        """The operands of a commutative step, in both orders."""
        if step := self.made_by(name, op):
            yield step.inputs[0], step.inputs[1]
            yield step.inputs[1], step.inputs[0]

    def scaled(self, name: str) -> tuple[float, str] | None:
        """(factor, value), if this is a value times a number."""
        found = [(self.number(factor), value) for value, factor in self.either_way(name, "Mul")]
        if (step := self.made_by(name, "Div")) and (divisor := self.number(step.inputs[1])):
            found.append((1 / divisor, step.inputs[0]))
        shape = self._values[name].shape
        modest = [(f, each) for f, each in found if f and 1 / _MOST_SCALE <= abs(f) <= _MOST_SCALE]
        return next(((f, each) for f, each in modest if self._values[each].shape == shape), None)

    def polynomial(self, name: str, x: str, depth: int = _DEPTH) -> Polynomial | None:
        if self.source(name) == self.source(x):
            return Polynomial((0, 1))
        if (number := self.number(name)) is not None:
            return Polynomial([number])
        if not depth or not (step := self.made_by(name, "Add", "Mul", "Div", "Pow")):
            return None
        left, right = (self.polynomial(each, x, depth - 1) for each in step.inputs)
        if left is None or right is None:
            return None
        if step.op in ("Add", "Mul"):
            return left + right if step.op == "Add" else left * right
        number = self.number(step.inputs[1])
        if step.op == "Div":
            return left / number if number else None
        return left ** int(number) if number in (2, 3) else None

    def is_polynomial(self, name: str, x: str, coefficients: Sequence[float]) -> bool:
        found, tolerance = self.polynomial(name, x), 2e-3 if self._values[name].dtype == np.float16 else 2e-6
        same_degree = found is not None and len(found.coef) == len(coefficients)
        return same_degree and np.allclose(found.coef, coefficients, tolerance, 0)  # type: ignore[union-attr]

    def gelu(self, root: Step) -> list[Step] | None:
        """0.5 * x * (1 + erf(...)), multiplied in any order."""
        for inner, last in self.either_way(root.outputs[0], "Mul"):
            step = self.made_by(inner, "Mul")
            for half, x, gate in itertools.permutations((*step.inputs, last)) if step else ():
                for one, curve in self.either_way(gate, "Add") if self.number(half) == 0.5 else ():
                    if self.number(one) == 1 and (function := self.made_by(curve, *_GELU_FORMS)):
                        form, coefficients = _GELU_FORMS[function.op]
                        if self.is_polynomial(function.inputs[0], x, coefficients):
                            return self._instead(root, OPERATORS["Gelu"], (x,), approximate=form)
        return None

    def _mean(self, name: str) -> tuple[str, tuple[int, ...]] | None:
        """What this is the mean of, and over which axes."""
        step = self.made_by(name, "ReduceMean")
        if step is None or not step.attributes["keepdims"]:
            return None
        axes = self._values.get(step.inputs[1]) if len(step.inputs) > 1 else step.attributes.get("axes")
        x = step.inputs[0]
        return x, reduced_axes(self._values[x], axes, step.attributes.get("noop_with_empty_axes", 0))

    def _centring(self, name: str) -> tuple[str, tuple[int, ...]] | None:
        """(x, axes), if this is x less its mean."""
        if (step := self.made_by(name, "Sub")) and (mean := self._mean(step.inputs[1])):
            return (step.inputs[0], mean[1]) if self.source(mean[0]) == self.source(step.inputs[0]) else None
        return None

    def _quotients(self, root: Step) -> Iterator[tuple[str, str]]:
        if root.op == "Div":
            yield root.inputs[0], root.inputs[1]
        for dividend, factor in self.either_way(root.outputs[0], "Mul"):
            step = self.made_by(factor, "Reciprocal", "Div")
            if step and (step.op == "Reciprocal" or self.number(step.inputs[0]) == 1):
                yield dividend, step.inputs[-1]

    def norm(self, root: Step) -> list[Step] | None:
        """d / sqrt(mean(d * d) + epsilon): a layer norm if d is x less its mean, else an RMS norm."""
        for dividend, divisor in self._quotients(root):
            step = self.made_by(divisor, "Sqrt")
            for variance, small in self.either_way(step.inputs[0], "Add") if step else ():
                epsilon, mean = self.number(small), self._mean(variance)
                square = mean and self.made_by(mean[0], "Pow", "Mul")
                if epsilon is None or not epsilon >= 0 or not mean or not mean[1] or not square:
                    continue
                squared, axes = square.inputs[0], mean[1]
                if not self.is_polynomial(mean[0], squared, (0, 0, 1)):
                    continue
                # Some exporters subtract the mean twice, once for each use.
                first, second = self._centring(dividend), self._centring(squared)
                if (
                    first
                    and second
                    and first[1] == second[1] == axes
                    and self.source(first[0]) == self.source(second[0])
                ):
                    return self._instead(root, _NORMALIZE, (first[0],), axes=axes, epsilon=epsilon)
                if self.source(dividend) == self.source(squared):
                    return self._instead(root, _NORMALIZE, (dividend,), axes=axes, epsilon=epsilon, centred=False)
        return None

    def _scores(self, name: str, depth: int = _DEPTH) -> _Scores | None:
        """A product, scaled and then masked."""
        if step := self.made_by(name, "MatMul"):
            return _Scores(step)
        if not depth:
            return None
        if (scaled := self.scaled(name)) and (inner := self._scores(scaled[1], depth - 1)) and not inner.masking:
            return inner._replace(scale=inner.scale * scaled[0])
        ways: list[tuple[str, str, tuple[str, ...]]] = [(x, "add", (term,)) for x, term in self.either_way(name, "Add")]
        if step := self.made_by(name, "Where"):
            condition, when_true, when_false = step.inputs
            ways += [(when_true, "keep", (condition, when_false)), (when_false, "fill", (condition, when_true))]
        for x, how, terms in ways:
            if self._values[x].shape == self._values[name].shape and (inner := self._scores(x, depth - 1)):
                return inner._replace(masking=(*inner.masking, how), terms=inner.terms + terms)
        return None

    def _swapped_in_three_axes(self, name: str) -> str | None:
        """PyTorch transposes keys with the batch and heads as one axis, which no view of split heads can do."""
        last = self._links.made_by(name, "Reshape")
        turn = last and self._links.made_by(last.inputs[0], "Transpose")
        first = turn and self._links.made_by(turn.inputs[0], "Reshape")
        if not turn or not first or turn.attributes.get("perm") != [0, 2, 1]:
            return None
        before, between, after = (self._values[each].shape for each in (first.inputs[0], turn.inputs[0], name))
        return first.inputs[0] if before[-2:] == between[1:] and after == before[:-2] + between[:0:-1] else None

    def _unscaled(self, name: str, added: list[Step], depth: int = _DEPTH) -> tuple[float, str]:
        """Take a factor out of a query or key, even from before its heads were split."""
        if not depth:
            return 1.0, name
        if scaled := self.scaled(name):
            factor, inner = self._unscaled(scaled[1], added, depth - 1)
            return factor * scaled[0], inner
        if original := self._swapped_in_three_axes(name):
            factor, inner = self._unscaled(original, added, depth - 1)
            added.append(Step(_SWAP, self._links.makers[name].label, (inner,), (next(self._fresh),)))
            return factor, added[-1].outputs[0]
        if step := self._links.made_by(name, "Reshape", "Transpose"):
            factor, inner = self._unscaled(step.inputs[0], added, depth - 1)
            if inner != step.inputs[0]:
                added.append(replace(step, inputs=(inner, *step.inputs[1:]), outputs=(next(self._fresh),)))
                return factor, added[-1].outputs[0]
        return 1.0, name

    def attention(self, root: Step) -> list[Step] | None:
        (weights, value), zero_rows = root.inputs, "none"
        # PyTorch zeroes the rows that are wholly masked.
        step = self.made_by(weights, "Where")
        test = step and self.made_by(step.inputs[0], "IsNaN")
        if step and test and self.number(step.inputs[1]) == 0 and test.inputs[0] == step.inputs[2]:
            weights, zero_rows = step.inputs[2], "nan"
        softmax = self.made_by(weights, "Softmax")
        if softmax is None or softmax.attributes["axis"] not in (-1, self._values[weights].ndim - 1):
            return None
        scores = self._scores(softmax.inputs[0])
        operands = [self._values[name] for name in (*scores.product.inputs, value)] if scores else []
        if not scores or any(each.ndim < 2 or not each.size for each in operands):
            return None
        added: list[Step] = []
        (first, query), (second, keys) = (self._unscaled(name, added) for name in scores.product.inputs)
        inputs, scale = (query, keys, value, *scores.terms), scores.scale * first * second
        return [*added, self._typed(root, _ATTEND, inputs, scale=scale, masking=scores.masking, zero_rows=zero_rows)]

    def _instead(self, root: Step, operator: Operator, inputs: tuple[str], **attributes: Any) -> list[Step] | None:
        """For an op that keeps its input's shape, which a number with more axes might not have."""
        x, result = self._values[inputs[0]], self._values[root.outputs[0]]
        if x.dtype != result.dtype:  # The pattern holds a cast.
            operator = replace(operator, function=functools.partial(_in_float32, operator.function))
        return [self._typed(root, operator, inputs, **attributes)] if x.shape == result.shape else None

    def _typed(self, root: Step, operator: Operator, inputs: tuple[str, ...], **attributes: Any) -> Step:
        dtype = self._values[root.outputs[0]].dtype
        return replace(root, operator=operator, inputs=inputs, attributes=attributes, output_types=(dtype,))


def fused(steps: Sequence[Step], values: Mapping[str, Any]) -> list[Step]:
    """The last step of each pattern is replaced. The others stay, for whatever else may read them."""
    matcher = _Matcher(steps, values)
    rules = {"Mul": (matcher.gelu, matcher.norm), "Div": (matcher.norm,), "MatMul": (matcher.attention,)}
    result = []
    for step in steps:
        is_float = step.op in rules and values[step.outputs[0]].dtype.kind == "f"
        result += next(filter(None, (rule(step) for rule in rules[step.op])), [step]) if is_float else [step]
    return result
