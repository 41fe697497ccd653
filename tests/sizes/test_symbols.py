"""Symbols against Python's own numbers: wherever a trace's guards hold, its formulas give what the code would."""

import copy
import itertools
import math
import operator
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wgpuops as wo
from wgpuops import sizes
from wgpuops.sizes.coverage import gaps
from wgpuops.sizes.scope import Scope
from wgpuops.sizes.writing import written

STEPS = [
    *(operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod) * 3,
    *(operator.truediv, min, max, sizes.ceil_div, sizes.round_up, sizes.least, sizes.greatest),
    lambda a, b: a if a < b else b + 1,
    lambda a, b: a if a == b else -a,
    lambda a, b: a + 1 if a >= b else b,
    lambda a, b: b if a else a - 1,
    lambda a, b: a if a in {1, 2, 4, 6} else b,
    lambda a, b: abs(a - b),
    lambda a, b: a**2,
    lambda a, b: abs(a) ** -0.5,
    lambda a, b: math.floor(a * 0.75),
    lambda a, b: math.ceil(a / 3),
    lambda a, b: math.floor(sizes.rounded_to(32, a) * 0.1),
    lambda a, b: math.trunc(a / b),
    lambda a, b: round(a / 2),
    lambda a, b: int(a / 7),
    lambda a, b: (a >> 1) + (b << 2),
    lambda a, b: a.bit_length(),
    lambda a, b: sizes.next_power_of_two(operator.index(sizes.typical(a)) * 0 + a),
    lambda a, b: sizes.float_bits(a) % 1000,
    lambda a, b: sizes.rounded_to(16, a / 7),
    lambda a, b: len(str(a)),
]
numbers = st.integers(-4, 9) | st.sampled_from([16, 32, 0.5, 2.0, 1.1])
operands = st.integers(0, 5).map(lambda back: [back]) | numbers
programs = st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 3), operands), min_size=1, max_size=7)
SIDE = range(1, 21)


def run(program, *values):
    values = list(values)
    for step, first, second in program:
        other = values[~second[0] % len(values)] if isinstance(second, list) else second
        values.append(step(values[~first % len(values)], other))
    return values


def traced(program, point):
    with Scope() as scope:
        with scope.running_any_code():
            values = run(program, *(scope.size(each, SIDE[0], SIDE[-1]) for each in point))
        return written(scope, values)


def plainly(program, point):
    try:
        return run(program, *point)
    except (ArithmeticError, TypeError, AttributeError, ValueError):
        return None


@settings(max_examples=settings().max_examples * 8)
@given(programs, st.tuples(st.sampled_from(SIDE[1:]), st.sampled_from(SIDE)))
def test_formulas_give_what_the_code_does_wherever_the_guards_hold(program, point):
    if plainly(program, point) is None:
        return
    results, formulas = traced(program, point)
    assert formulas.values(point)
    for other in itertools.product(SIDE, SIDE):
        if values := formulas.values(other):
            found, wanted = sizes.evaluated(results, values), plainly(program, other)
            assert (found, wanted) == (wanted, found)


@settings(max_examples=settings().max_examples * 2)
@given(programs, st.sampled_from([8, 1 << 16]))
def test_the_search_for_gaps_leaves_none(program, small_box):
    points = list(itertools.product(SIDE[:12], SIDE[:9]))
    if any(plainly(program, point) is None for point in points):
        return
    plans = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("wgpuops.sizes.coverage._SMALL_BOX", small_box)
        for point in gaps([SIDE[:12], SIDE[:9]], plans):
            assert not any(each.values(point) for each in plans)
            plans.append(traced(program, point)[1])
    assert all(any(each.values(point) for each in plans) for point in points)


def test_equal_sizes_are_one_symbol_however_they_were_come_by():
    with Scope() as scope:
        h, w, k = scope.size(50), scope.size(30), scope.size(64, multiple_of=32)
        assert sizes.same(((h - 1) // 2 + 1 - 1) // 2 + 1, sizes.ceil_div(h, 4))
        assert sizes.same((h - 2) * (w - 2) * 3 // (h - 2), 3 * w - 6)
        assert sizes.same(sizes.ceil_div(k, 16) * 16, k)
        assert sizes.same(math.floor(sizes.rounded_to(32, h) * 2.0), 2 * h)
        assert type(h / (2 * h)) is float
        assert sizes.divides(4, k * h) and not sizes.divides(4, 2 * h)
        assert not scope.pins


@pytest.mark.parametrize(
    "use",
    [int, float, str, repr, hash, range, math.sqrt, np.arange, np.sqrt, pickle.dumps, lambda n: [0] * n, "{:3}".format],
)
def test_taking_the_number_itself_pins_it(use):
    with Scope() as scope, scope.running_any_code():
        assert repr(use(scope.size(6))).replace("np.", "") == repr(use(6)).replace("np.", "") or use is pickle.dumps
        formulas = written(scope, ())[1]
    assert [n for n in range(20) if formulas.values([n])] == [6]


def test_a_symbol_passes_for_an_int_and_is_one_once_its_trace_is_over():
    with Scope() as scope:
        n = scope.size(6)
        assert isinstance(n, int) and isinstance(n / 2, float) and copy.deepcopy(n) is n
        assert (np.ones(2, np.int8) * n).dtype == np.int8
    assert type(n + 1) is int and {6: "found"}[n] == "found" and not sizes.varies(n)


@pytest.mark.parametrize("given", [(5, 4), (-1, 4), (1, 1 << 32), (1, 7, 8), (1, 7, 0), (1.0, 4), (True, 4)])
def test_a_size_with_no_values_is_refused(given):
    with pytest.raises((TypeError, ValueError), match="Size: "):
        wo.Size(*given)
