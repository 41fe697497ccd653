"""A compiled function writes what the plain one does."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import wgpuops as wo
from support import programs
from support.calls import assert_close, f32, sample
from support.running import checked_device
from wgpuops.graph import interpret, plan, trace
from wgpuops.ops.dispatch import apply
from wgpuops.ops.expression import Scalar, Sink
from wgpuops.ops.lowering.elementwise import compute
from wgpuops.ops.node import Op
from wgpuops.runtime import Capabilities

CALLS = 3


@pytest.fixture(autouse=True, scope="module")
def poisoned_memory():
    with wo.use(checked_device()):
        yield


def assert_all_equal(ours, numpys):
    for got, wanted in zip(ours, numpys, strict=True):
        assert_array_equal(np.asarray(got), wanted, strict=True)


# How the two starting arrays reach the function: its arguments, and the list that its steps begin with.
ARRANGEMENTS = {
    "arguments": lambda a, b: ([a, b], lambda a, b: [a, b]),
    "closed over": lambda a, b: ([b], lambda given: [a, given]),
    "one array twice": lambda a, b: ([a, a], lambda a, b: [a, b]),
    "given and closed over": lambda a, b: ([a[::-1]], lambda given: [a, given]),
    "views": lambda a, b: ([a[::-1], b], lambda a, b: [a, b]),
    "copies": lambda a, b: ([a, b], lambda a, b: [a + 0, b.copy()]),
}


@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
@given(st.data())
def test_random_programs_leave_every_array_as_numpy_does(arrangement, data):
    start = data.draw(programs.starting_arrays())
    steps = data.draw(programs.programs(start, CALLS))
    # Intermediate arrays that are not returned can fuse, and share memory.
    returned = data.draw(st.sampled_from([slice(None), slice(-1, None), slice(0)]))
    histories = []
    for make, wrap in ((wo.array, wo.compile), (np.array, lambda function: function)):
        arrays = [make(each) for each in start]
        given, gather = ARRANGEMENTS[arrangement](*arrays)
        function = wrap(lambda *given, gather=gather: programs.run(steps, gather(*given))[returned])
        history = []
        for _ in range(CALLS):
            results = function(*given)
            history += [np.array(each) for each in (*arrays, *results)]
        # A write to a result shows wherever it does in NumPy.
        for each in results[-1:]:
            each[...] = 9
        histories.append([*history, *arrays, *results])
    ours, numpys = histories
    if all(np.abs(each.astype(np.float64)).max(initial=0) <= 2048 for each in numpys):
        assert_all_equal(ours, numpys)


@settings(max_examples=settings().max_examples // 2)
@given(st.data())
def test_verify_and_the_interpreter_follow_writes(data):
    start = data.draw(programs.starting_arrays())
    steps = data.draw(programs.programs(start))
    wanted = programs.run(steps, [each.copy() for each in start])
    assert_all_equal(interpret(trace(lambda *given: programs.run(steps, given), *start), start), wanted)
    given = [wo.array(start[0]), start[1].copy()]
    assert wo.verify(lambda *given: programs.run(steps, given), *given).ok
    assert_all_equal(given, wanted[:2])


def test_a_cache_is_written_without_being_copied():
    cache = wo.zeros((2, 512, 8))

    def step(key, position):
        cache[:, position] = key
        return key + 1

    compiled = wo.compile(step)
    for position in range(3):
        compiled(np.full((2, 8), position + 1, np.float32), np.array(position))
    assert cache[1, :4, 0].tolist() == [1, 2, 3, 0]
    planned = plan(trace(step, np.zeros((2, 8), np.float32), np.array(0)), Capabilities())
    assert sorted(planned.sizes)[-2] < 1024 and not planned.setup
    assert all(launch.grid == (1, 1, 1) for launch in planned.launches)


def test_updates_of_an_intermediate_fuse_as_plain_arithmetic_does():
    weight, x = sample((16, 16)), sample((32, 16))

    def block(x):
        y = x @ weight
        y += x
        y *= 2
        return wo.relu(y)

    assert len(plan(trace(block, x), Capabilities()).launches) == 1
    assert_close(wo.compile(block)(x).numpy(), np.maximum((x @ weight + x) * 2, 0))


PRODUCERS = {
    "matmul": lambda x: x[0] @ x[1],
    "conv2d": lambda x: wo.conv2d(x, np.ones((5, 5, 3, 3), np.float32), padding=1),
    "softmax": wo.softmax,
    "max_pool2d": lambda x: wo.max_pool2d(x, 3, 1, 1),
    "sum": lambda x: x.sum(axis=1),
    "cumsum": lambda x: x.cumsum(axis=3),
    "attention": lambda x: wo.scaled_dot_product_attention(x, x, x),
    "pad": lambda x: wo.pad(x, (1, 1)),
    "interpolate": lambda x: wo.interpolate(x, scale_factor=2, mode="bilinear"),
}


@pytest.mark.parametrize("op", PRODUCERS)
def test_any_kernel_stores_straight_into_part_of_an_array(op):
    x = wo.array(sample((2, 5, 7, 7)))
    value = PRODUCERS[op](x).numpy()
    target = wo.zeros([size + 2 for size in value.shape])
    inner = (*[slice(1, -1)] * (value.ndim - 1), slice(-2, 0, -1))

    def store(x):
        target[inner] = PRODUCERS[op](x)

    wo.compile(store)(x)
    assert_close(target.numpy(), np.pad(value[..., ::-1], 1))


def test_a_numpy_argument_is_written_back_and_keeps_the_digits_that_it_had():
    def bump(x):
        x[0] += 1

    x = np.array([1.0, 0.1])
    wo.compile(bump)(x)
    assert x.tolist() == [2.0, 0.1]
    x.flags.writeable = False
    for read_only in (x, wo.broadcast_to(f32(1), 2)):
        with pytest.raises(ValueError, match="read-only"):
            wo.compile(bump)(read_only)
    with pytest.raises(ValueError, match="overlaps another"):
        wo.compile(lambda x, y: bump(x))(*[np.zeros(2)] * 2)


@pytest.mark.parametrize(("width", "traces"), [(3, 1), (100_000, 4)])
def test_small_rows_share_a_trace_and_large_ones_are_written_where_they_lie(width, traces):
    seen = []

    @wo.compile
    def bump(row):
        seen.append(row.shape)
        row[1] += 1
        return row

    x = wo.zeros((3, width))
    for row in x:
        bump(row)[2] = 5
    assert x[:, :3].tolist() == [[0, 1, 5]] * 3
    assert len(seen) == traces


def test_two_functions_share_state():
    total = wo.zeros(2)
    add, read = wo.compile(lambda x: total.__iadd__(x)), wo.compile(lambda: wo.exp(total * 0) + total)
    for count in range(1, 6):
        add(f32(1, 2))
        assert read().tolist() == [1 + count, 1 + 2 * count]


def test_a_call_that_is_never_made_writes_nothing():
    count = wo.zeros(())
    step = wo.compile(lambda: count.__iadd__(1) * 2)
    assert [step().item() for _ in range(4)] == [2, 4, 6, 8]
    wo.profile(step)
    del step
    wo.current_device().wait()
    assert count.item() == 4


@pytest.mark.parametrize("sizes", [None, {"x": (wo.Size(2, 9),)}])
def test_a_long_function_with_state_is_bound_ahead_and_writes_only_when_called(sizes):
    def step(history, x, position):
        for _ in range(20):
            history[position] += x.sum() + history[position - 1, ::-1].max()
        return history[position] + 0

    ours, numpys = wo.zeros((4, 2)), np.zeros((4, 2), np.float32)
    f, doubled = wo.compile(lambda x, position: step(ours, x, position), sizes=sizes), wo.compile(lambda: ours * 2)
    for call, position in enumerate((0, 1, 3, 1, 0)):
        x = np.full(2 + call * bool(sizes), call + 1, np.float32)
        result = f(wo.array(x) if call % 2 else x, np.array(position))
        assert_all_equal([result, doubled(), ours], [step(numpys, x, position), numpys * 2, numpys])
        ours[position] = numpys[position] = call
    f(x, wo.array(9))
    with pytest.raises(IndexError):
        ours.numpy()
    del f
    assert_all_equal([ours], [numpys])


def test_guard_zones_see_a_call_that_was_encoded_ahead():
    def overrun(builder, sink, x):
        compute(builder, Sink.into(sink.view._replace(shape=(8,))), Scalar.of(1.0))
        launch = builder.launches.pop()
        builder.launches.append(replace(launch, bindings=(launch.bindings[0]._replace(size=16),)))

    with pytest.raises(AssertionError, match="wrote past the end"):
        wo.compile(lambda x: apply(Op("overrun", lambda x: x, overrun), x))(f32(1, 2, 3, 4)).numpy()


def test_a_view_with_gaps_is_reshaped_as_the_plain_function_would():
    def function(x):
        before = x.ravel()
        x += 1
        return before * 1

    assert wo.compile(function)(wo.zeros((3, 4))[:, :2]).tolist() == [0] * 6


def test_views_of_a_constant_result_share_storage_and_not_the_constant():
    compiled = wo.compile(lambda: (whole := wo.array([1.0, 2.0]), whole[1:]))
    whole, part = compiled()
    part += 1
    assert (whole.tolist(), compiled()[0].tolist()) == ([1, 3], [1, 2])


def test_a_long_call_with_state_may_be_fed_its_own_results_without_waiting():
    total = wo.zeros(4)

    @wo.compile
    def step(x):
        for _ in range(40):
            x = wo.cumsum(x) * 0 + x + 1
        total[...] += x
        return x

    results = [wo.zeros(4)]
    for _ in range(5):
        results.append(step(results[-1]))
    assert [each.tolist()[0] for each in results] == [0, 40, 80, 120, 160, 200]
    assert total.tolist() == [600] * 4
