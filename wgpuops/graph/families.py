"""Calls that differ only in their arrays' sizes: which axes vary, and which plan each call should use."""

import math
import weakref
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from wgpuops.graph.declarations import Axis, Declared
from wgpuops.graph.rooms import Stretch
from wgpuops.ops.view import Shape, View, dense
from wgpuops.sizes import Size
from wgpuops.sizes.ranges import MAX_SIZE
from wgpuops.sizes.scope import Scope

Shapes = tuple[Shape, ...]

# An axis that has only ever been a multiple of this, as channels are, is planned as one, and keeps its vector loads.
_LIKELY_MULTIPLE = 16
# A function that cannot take symbols is soon spared the attempt. But that may hold only for some sizes.
_FEW_FAILURES, _RETRY_EVERY = 2, 8
# After about this much of a device's time, a few times what planning costs, the sizes that took it are looked at.
REVIEW_SECONDS = 1.0
# With this share of it, one size gets a plan of its own, and sizes of one scale get a plan that is made for that.
_FAVOURITE_SHARE, _COMMON_SHARE = 1 / 4, 1 / 8
_MOST_COUNTED = 256


class Pattern(NamedTuple):
    """The shapes that a plan takes: those that it was traced with, but for the `axes` that follow each of its sizes."""

    shapes: Shapes
    axes: Mapping[Axis, int]
    ranges: Sequence[Size]

    def sizes_of(self, shapes: Shapes) -> list[int] | None:
        """None if these do not fit the pattern."""
        sizes = [0] * len(self.ranges)
        for (position, axis), index in self.axes.items():
            sizes[index] = shapes[position][axis]
        return sizes if self.shapes_at(sizes) == shapes and max(sizes) <= MAX_SIZE else None

    def shapes_at(self, sizes: Sequence[int]) -> Shapes:
        shapes = list(map(list, self.shapes))
        for (position, axis), index in self.axes.items():
            shapes[position][axis] = sizes[index]
        return tuple(map(tuple, shapes))

    def symbolic(self, scope: Scope, views: Sequence[View]) -> list[View]:
        """Dense inputs that lie as `views` do."""
        pairs = zip(self.sizes_of(self.shapes) or (), self.ranges, strict=True)
        shapes = self.shapes_at([scope.size(value, each.low, each.high, each.multiple_of) for value, each in pairs])
        return [dense(shape, view.dtype, view.order) for shape, view in zip(shapes, views, strict=True)]


class Family:
    """Any plan that serves a call's sizes is right for it. So a better one is made only once that would pay."""

    def __init__(self, shapes: Shapes, declared: Declared) -> None:
        self.declared = declared
        # The attempts in a row at a plan for many sizes that have given one for a single size.
        self.failures = 0
        # Counts the changes to what `choose` would say.
        self.edition = 0
        self._first = shapes
        # For each axis that has changed, the greatest common divisor of its sizes.
        self._divisors: dict[Axis, int] = {}
        self._patterns: weakref.WeakKeyDictionary[Stretch, Pattern] = weakref.WeakKeyDictionary()
        # Since the last review.
        self._seconds = 0.0
        self._by_shapes: defaultdict[Shapes, float] = defaultdict(float)
        self._by_scale: defaultdict[int, float] = defaultdict(float)
        self._favourites: set[Shapes] = set()
        self._common_scales: set[int] = set()

    def choose(self, shapes: Shapes) -> tuple[Stretch, list[Any]] | Pattern | None:
        """A plan and its values at these sizes; or the pattern for a new plan; or None, for a plan of these alone."""
        if shapes in self._favourites:
            return None
        scale = _scale(shapes)
        for stretch, pattern in sorted(self._patterns.items(), key=lambda each: abs(_scale(each[1].shapes) - scale)):
            if round(scale) in self._common_scales and abs(_scale(pattern.shapes) - scale) > 1:
                break
            sizes = pattern.sizes_of(shapes)
            if sizes and (values := stretch.formulas.values(sizes)):
                return stretch, values
        # Sizes that a plan serves keep to the rules, and vary in no new way.
        self.declared.values(shapes)
        for position, (shape, first) in enumerate(zip(shapes, self._first, strict=True)):
            for axis, (size, old) in enumerate(zip(shape, first, strict=True)):
                if size != old:
                    self._divisors[position, axis] = math.gcd(self._divisors.get((position, axis), old), size)
        is_new = self.declared.sizes or shapes != self._first
        if self.failures >= _FEW_FAILURES and self.failures % _RETRY_EVERY:
            self.failures += 1
            return None
        return self._pattern(shapes) if is_new else None

    def _pattern(self, shapes: Shapes) -> Pattern:
        """Axes that were equal at first, and are again, are taken for one size."""
        axes, ranges = self.declared.axes, list(self.declared.sizes)
        histories: dict[tuple[int, int], list[Axis]] = {}
        for position, axis in sorted(self._divisors.keys() - axes.keys()):
            histories.setdefault((self._first[position][axis], shapes[position][axis]), []).append((position, axis))
        for together in histories.values():
            is_multiple = not any(self._divisors[each] % _LIKELY_MULTIPLE for each in together)
            axes |= dict.fromkeys(together, len(ranges))
            ranges.append(Size(0, MAX_SIZE, _LIKELY_MULTIPLE if is_multiple else 1))
        return Pattern(shapes, axes, ranges)

    def add(self, stretch: Stretch, pattern: Pattern) -> None:
        self._patterns[stretch] = pattern
        self.failures = 0
        self.edition += 1

    def remove(self, stretch: Stretch) -> None:
        self._patterns.pop(stretch, None)
        self.edition += 1

    def count(self, shapes: Shapes, seconds: float) -> None:
        """Told of each call, and of roughly how long it takes."""
        if len(self._by_shapes) >= _MOST_COUNTED:
            self._by_shapes.clear()
        self._by_shapes[shapes] += seconds
        self._by_scale[round(_scale(shapes))] += seconds
        self._seconds += seconds
        if self._seconds < REVIEW_SECONDS:
            return
        # One long call says nothing of the next.
        least = max(_FAVOURITE_SHARE * self._seconds, 1.5 * seconds)
        self._favourites = {each for each, spent in self._by_shapes.items() if spent >= least}
        self._common_scales = {each for each, spent in self._by_scale.items() if spent >= _COMMON_SHARE * self._seconds}
        self._by_shapes.clear()
        self._by_scale.clear()
        self._seconds = 0.0
        self.edition += 1


def _scale(shapes: Shapes) -> float:
    """Rises by one as the inputs grow fourfold."""
    return math.log(1 + sum(map(math.prod, shapes)), 4)
