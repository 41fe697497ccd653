"""Sums of products over any axes. Each comes down to `matmul`."""

import itertools
import math
import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

from wgpuops.ops import reductions
from wgpuops.ops.arguments import axis_index, axis_indices, integer, integers, is_several
from wgpuops.ops.arranging import moveaxis
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import as_array, astype
from wgpuops.ops.dispatch import ArrayLike
from wgpuops.ops.dtypes import BOOL, FLOAT16, FLOAT32, INT32, promote
from wgpuops.ops.linear_algebra import matmul
from wgpuops.ops.wrappers import composed

MAX_OPERANDS = 64

_Labels: TypeAlias = list[Hashable]


class _Factor(NamedTuple):
    array: Array
    labels: _Labels

    def arranged(self, *groups: Sequence[Hashable]) -> Array:
        """With one axis for each group of labels. Labels that this lacks count as size 1."""
        axes = [[self.labels.index(label) for label in group if label in self.labels] for group in groups]
        shape = [math.prod(self.array.shape[axis] for axis in group) for group in axes]
        ordered = self.array._view.transpose([axis for group in axes for axis in group])
        if all(len(group) == 1 for group in axes):
            return self.array._viewed(ordered)
        return self.array._viewed(ordered).reshape(shape)

    def summed(self, needed: _Labels) -> "_Factor":
        axes = tuple(axis for axis, label in enumerate(self.labels) if label not in needed)
        kept = [label for label in self.labels if label in needed]
        return _Factor(astype(reductions.sum(self.array, axes), self.array.dtype, copy=False), kept) if axes else self


def _diagonal(op: str, x: Array, labels: _Labels, sizes: dict[Hashable, int]) -> _Factor:
    """With each label once, and without the axes that are only broadcast."""
    own = dict(zip(labels, x.shape, strict=True))
    if tuple(own[label] for label in labels) != x.shape:
        raise ValueError(f"{op}: a repeated letter names axes of different sizes in shape {x.shape}")
    kept = [label for label, size in own.items() if size == sizes[label]]
    strides = [sum(step for step, each in zip(x._view.strides, labels, strict=True) if each == one) for one in kept]
    return _Factor(x._viewed(x._view._replace(shape=tuple(own[label] for label in kept), strides=tuple(strides))), kept)


def _product(left: _Factor, right: _Factor, needed: _Labels, sizes: dict[Hashable, int]) -> _Factor:
    left, right = left.summed(needed + right.labels), right.summed(needed + left.labels)
    shared = [label for label in left.labels if label in right.labels]
    batch, inner = [each for each in shared if each in needed], [each for each in shared if each not in needed]
    rows, columns = ([label for label in side.labels if label not in shared] for side in (left, right))
    labels = [*batch, *rows, *columns]
    if not inner:
        apart = [[label] for label in labels]
        return _Factor(left.arranged(*apart) * right.arranged(*apart), labels)
    leading = [[label] for label in batch]
    product = matmul(left.arranged(*leading, rows, inner), right.arranged(*leading, inner, columns))
    is_split = len(rows) == len(columns) == 1
    return _Factor(product if is_split else product.reshape([sizes[label] for label in labels]), labels)


def _contract(op: str, arrays: Sequence[Array], labels: Sequence[_Labels], wanted: _Labels) -> Array:
    sizes: dict[Hashable, int] = {}
    for x, own in zip(arrays, labels, strict=True):
        for label, size in zip(own, x.shape, strict=True):
            if 1 != size != sizes.get(label, 1) != 1:
                raise ValueError(f"{op}: axes that must match differ in shapes {[each.shape for each in arrays]}")
            sizes[label] = sizes.get(label, 1) if size == 1 else size
    dtype = promote(op, *(x.dtype for x in arrays))
    uses = [label for own in labels for label in dict.fromkeys(own)]
    is_one_step = len(arrays) <= 2 and all(uses.count(label) == len(arrays) or label in wanted for label in uses)
    working = INT32 if dtype == BOOL else FLOAT32 if dtype == FLOAT16 and not is_one_step else dtype
    factors = [_diagonal(op, astype(x, working, copy=False), own, sizes) for x, own in zip(arrays, labels, strict=True)]

    def needed_beside(pair: tuple[int, int]) -> _Labels:
        return wanted + [label for place, each in enumerate(factors) if place not in pair for label in each.labels]

    def size_of(pair: tuple[int, int]) -> int:
        both = dict.fromkeys(factors[pair[0]].labels + factors[pair[1]].labels)
        return math.prod(sizes[label] for label in both.keys() & needed_beside(pair))

    while len(factors) > 1:
        # The pair with the smallest product goes first.
        pair = min(itertools.combinations(range(len(factors)), 2), key=size_of) if len(factors) > 2 else (0, 1)
        factors[pair[0]] = _product(factors[pair[0]], factors[pair[1]], needed_beside(pair), sizes)
        del factors[pair[1]]
    result = factors[0].summed(wanted).arranged(*([label] for label in wanted))
    return astype(result, dtype, copy=any(result._storage is x._storage for x in arrays))


def _spelled(subscripts: str, hidden: int) -> _Labels:
    """The axes under an ellipsis are numbered from the last, since that is how they broadcast."""
    before, dots, after = subscripts.partition("...")
    return [*before, *(range(-hidden, 0) if dots else ()), *after]


@composed
def einsum(equation: str, *operands: ArrayLike) -> Array:
    """The sum of products that an equation such as "bij,bjk->bik" describes."""
    op, term = "einsum", r"[A-Za-z]*(\.\.\.[A-Za-z]*)?"
    if not isinstance(equation, str):
        raise TypeError(f"{op}: the equation must be a string, got {type(equation).__name__}")
    sides, arrow, result = equation.replace(" ", "").partition("->")
    subscripts = sides.split(",")
    if len(subscripts) != len(operands) or not all(re.fullmatch(term, each) for each in (*subscripts, result)):
        raise ValueError(f"{op}: {equation!r} is not an equation for {len(operands)} operands")
    if len(operands) > MAX_OPERANDS:
        raise ValueError(f"{op}: expected at most {MAX_OPERANDS} operands, got {len(operands)}")
    arrays = [as_array(op, each) for each in operands]
    hidden = [x.ndim - len(each.replace("...", "")) for x, each in zip(arrays, subscripts, strict=True)]
    labels = list(map(_spelled, subscripts, hidden))
    if any(len(own) != x.ndim for own, x in zip(labels, arrays, strict=True)):
        raise ValueError(f"{op}: {equation!r} does not name the axes of shapes {[x.shape for x in arrays]}")
    if not arrow:
        result = "..." + "".join(sorted(letter for letter in sides if letter.isalpha() and sides.count(letter) == 1))
    wanted = _spelled(result, max(hidden))
    if len(set(wanted)) != len(wanted) or not set(wanted) <= set(itertools.chain(*labels)):
        raise ValueError(f"{op}: the result of {equation!r} must use letters of its operands, each once")
    return _contract(op, arrays, labels, wanted)


def _over(op: str, a: Array, b: Array, left: Sequence[int], right: Sequence[int]) -> Array:
    """The sum of products along those axes of a and of b; the others of a come first in the result."""
    left, right = axis_indices(op, left, a.shape), axis_indices(op, right, b.shape)
    if [a.shape[axis] for axis in left] != [b.shape[axis] for axis in right]:
        raise ValueError(f"{op}: axes {left} of shape {a.shape} must match axes {right} of shape {b.shape}")
    first: _Labels = list(range(a.ndim))
    second: _Labels = [left[right.index(axis)] if axis in right else a.ndim + axis for axis in range(b.ndim)]
    return _contract(op, (a, b), (first, second), [label for label in first + second if label not in left])


@composed
def tensordot(x1: ArrayLike, x2: ArrayLike, axes: Any = 2) -> Array:
    """The sum of products along x1's last `axes` axes and x2's first, or along a pair of sequences of axes."""
    op = "tensordot"
    a, b = as_array(op, x1), as_array(op, x2)
    if is_several(axes) and len(axes) == 2:
        return _over(op, a, b, integers(op, "axes", axes[0]), integers(op, "axes", axes[1]))
    count = integer(op, "axes", axes, 0)
    return _over(op, a, b, range(-count, 0), range(count))


@composed
def dot(a: ArrayLike, b: ArrayLike) -> Array:
    """As in NumPy: the sum of products along a's last axis and b's last but one, or its only one."""
    left, right = as_array("dot", a), as_array("dot", b)
    if 0 < right.ndim <= 2 and left.ndim and BOOL not in (left.dtype, right.dtype):
        return matmul(left, right)
    summed = ([-1], [-min(right.ndim, 2)]) if left.ndim and right.ndim else ([], [])
    return _over("dot", left, right, *summed)


@composed
def vecdot(x1: ArrayLike, x2: ArrayLike, axis: int = -1) -> Array:
    """The dot product of the vectors along `axis`. The other axes broadcast."""
    op, along = "vecdot", integer("vecdot", "axis", axis)
    a, b = (moveaxis(x, axis_index(op, along, x.shape), -1) for x in (as_array(op, x1), as_array(op, x2)))
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"{op}: vectors of {a.shape[-1]} and of {b.shape[-1]} elements have no dot product")
    product = matmul(a._viewed(a._view.insert(a.ndim - 1)), b._viewed(b._view.insert(b.ndim)))
    return product.reshape(product.shape[:-2])
