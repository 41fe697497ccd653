"""`wo.compile` on sizes that change: how often it traces, what it refuses, and what it keeps."""

import gc
import json
import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wgpuops as wo
from support.running import checked_device
from support.sized_programs import plans_for, weights
from wgpuops.graph import families, rooms
from wgpuops.runtime.replay import MIN_LAUNCHES_WITH_STATE
from wgpuops.runtime.selection import reopen

W = weights(0, 8, 8)


class Counted:
    """A compiled function that counts its plans."""

    def __init__(self, function, **options):
        self.plain, self.compiled = function, wo.compile(function, **options)

    @property
    def plans(self):
        return len(self.compiled._plans.kept)

    def check(self, *arrays):
        found = self.compiled(*arrays)
        assert_allclose(found.numpy(), self.plain(*map(wo.array, arrays)).numpy(), rtol=1e-5, atol=1e-6)
        return self.plans


def layer(x):
    return wo.softmax(wo.linear(x, W) / x.shape[0] ** 0.5, 0)


@pytest.fixture(autouse=True)
def device():
    with wo.use(checked_device()) as device:
        yield device


def test_an_axis_that_changes_is_noticed(device):
    f = Counted(layer)
    assert [f.check(weights(n, n, 8)) for n in (5, 5, 7)] == [1, 1, 2]
    built = device.pipelines_built
    for n in (2, 31, 100, 5):
        f.compiled(weights(n, n, 8)).numpy()
    assert (f.plans, device.pipelines_built) == (2, built)
    assert [f.check(weights(n, n, 8)) for n in (1, 0, 1, 64)] == [3, 4, 4, 4]


def test_axes_that_moved_together_may_part():
    f = Counted(lambda a, b: a.sum(0) + b.sum(0))
    calls = [(3, 3), (5, 5), (9, 9), (4, 6), (7, 2), (8, 8)]
    assert [f.check(weights(0, n, 4), weights(1, m, 4)) for n, m in calls] == [1, 2, 2, 3, 3, 3]


def test_a_branch_on_a_size_gets_a_plan_for_each_way():
    f = Counted(lambda x: x * 2 if x.shape[0] > 6 else -x[1:], sizes={"x": (wo.Size(2, 20),)})
    assert [f.check(weights(n, n)) for n in (9, 7, 20, 6, 3, 8)] == [1, 1, 1, 2, 2, 2]


def test_python_that_needs_the_number_gets_a_trace_for_it_on_shared_shaders(device):
    f = Counted(lambda x: x * np.arange(len(x), dtype=np.float32))
    assert [f.check(weights(n, n)) for n in (5, 6, 6)] == [1, 2, 2]
    built = device.pipelines_built
    assert [f.check(weights(n, n)) for n in (7, 9, 7)] == [3, 4, 4]
    assert device.pipelines_built == built


def test_python_that_cannot_take_a_symbol_still_runs():
    f = Counted(lambda x: x + 1 if type(x.shape[0]) is int else 1 / 0)
    for n in range(3, 9):
        f.check(weights(n, n))


def caught(n):
    try:
        return len(json.dumps(n))
    except TypeError:
        return -1


@pytest.mark.parametrize(
    "number",
    [
        lambda n: 2 if type(n) is int else 3,
        lambda n: hasattr(n, "value") + 1,
        caught,
        lambda n: float((np.where(np.array([False]), np.uint8([1]), n) * 50)[0]),
        lambda n: float((np.uint8([200]).clip(0, n) * 50)[0]),
        lambda n: (n - 5) * -1.0,
        lambda n: abs((n - 5) * -1.0),
    ],
)
def test_python_that_can_tell_a_symbol_from_a_number_gets_the_number(number):
    f = Counted(lambda x: x / number(x.shape[0]))
    for n in (4, 6, 7, 5, 12):
        f.check(np.ones(n, np.float32))


def test_an_export_refuses_python_that_tells_them_apart():
    with pytest.raises(ValueError, match=r"test_compiling.py:\d+ differs when a size is a stand-in"):
        plans_for(lambda x: x * caught(x.shape[0]), {"x": (wo.Size(1, 50),)}, np.ones(4, np.float32))


class Remembering:
    last = 0

    def uses_last(self, x):
        result, self.last = x * self.last, x.shape[0]
        return result

    def leaves_shape(self, x, label=0):
        self.shape, self.label = x.shape, label
        return x + 1


@pytest.mark.filterwarnings("ignore:.*traced again")
@pytest.mark.parametrize("sizes", [None, {"x": (wo.Size(0, 20),)}])
def test_a_size_that_the_function_stores_is_stored_by_every_call(sizes):
    one, other, lengths = Remembering(), Remembering(), (4, 4, 6, 6, 6, 7, 5, 9, 9, 3, 4, 6)
    uses, leaves = wo.compile(one.uses_last, sizes=sizes), wo.compile(other.leaves_shape, sizes=sizes)
    assert [uses(np.ones(n))[0].item() for n in lengths] == [0, *lengths[:-1]]
    for turn, n in enumerate(lengths):
        leaves(np.ones(n), turn % 2)
        assert json.dumps([other.shape, other.label]) == json.dumps([[n], turn % 2])
    with pytest.raises(ValueError, match=r"keeps a size in .*shape"):
        plans_for(other.leaves_shape, {"x": (wo.Size(1, 50),)}, np.ones(4, np.float32))


def test_no_symbol_reaches_a_log_or_a_key():
    log = []

    def f(x):
        log.append(x.shape)
        return {x.shape[0]: x}

    compiled = wo.compile(f)
    assert json.dumps([list(compiled(np.ones(n))) for n in (3, 4)] + log[-1:]) == "[[3], [4], [4]]"


def test_an_error_at_a_new_size_is_the_plain_functions():
    f = wo.compile(lambda x: x.reshape(-1, 2) * 2)
    f(np.ones(4)), f(np.ones(6))
    with pytest.raises(ValueError, match=r"cannot arrange the 7 elements of shape \(7,\)"):
        f(np.ones(7))
    assert f(np.ones(10)).shape == (5, 2)


def test_a_size_in_the_result_is_a_plain_number():
    f = wo.compile(lambda x: (x + 1, x.shape))
    assert [repr(f(np.ones(n))[1]) for n in (3, 4, 5)] == ["(3,)", "(4,)", "(5,)"]


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (((2, 72), (2, 72)), "axis 1 of input 'ids' is 72, and must be a multiple of 8 from 8 to 64"),
        (((2, 12), (2, 12)), "axis 1 of input 'ids' is 12, and must be a multiple of 8"),
        (((2, 8), (2, 16)), "axis 1 of input 'mask' is 16, and must equal axis 1 of input 'ids', which is 8"),
        (((3, 8), (3, 8)), "axis 0 of input 'ids' is 3, and must be 2"),
        (((8,), (2, 8)), r"input 'ids' has shape \(8,\), and sizes= gives it 2 axes"),
    ],
)
def test_sizes_that_break_a_rule_are_refused(shapes, message):
    n = wo.Size(8, 64, multiple_of=8)
    f = wo.compile(lambda ids, mask: ids * mask, sizes={"ids": (2, n), "mask": (None, n)})
    f(np.ones((2, 16)), np.ones((2, 16)))
    with pytest.raises(ValueError, match=message):
        f(*map(np.ones, shapes))


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ([wo.Size(1, 4)], "must map names"),
        ({"x": (1.5,)}, "got 'x': .1.5"),
        ({"y": (wo.Size(1, 4),)}, "no array input 'y'; there are x"),
        ({"x": wo.Size(1, 4)}, "needs a tuple for input 'x'"),
    ],
)
def test_a_bad_declaration_is_refused(sizes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        wo.compile(lambda x: x + 1, sizes=sizes)(np.ones(2))


def test_a_declaration_survives_pickling():
    f = pickle.loads(pickle.dumps(wo.compile(layer, sizes={"x": (wo.Size(2, 4), 8)})))
    with pytest.raises(ValueError, match="from 2 to 4"):
        f(weights(0, 5, 8))


def test_writes_to_arguments_and_to_state():
    cache, expected = wo.zeros((40, 8), np.int64), np.zeros((40, 8), np.int64)

    def step(x, cache=cache):
        x += x.shape[0]
        cache[2 : 2 + x.shape[0]] += x
        return x[-1]

    f = wo.compile(step)
    for n in (3, 5, 17, 2, 38, 5):
        given = np.arange(8 * n).reshape(n, 8) << 33
        wanted = given.copy()
        last, on_host, on_device = step(wanted, expected), given.copy(), wo.array(given)
        step(given.copy(), expected)
        assert_array_equal(f(on_host).numpy(), last)
        assert_array_equal(f(on_device).numpy(), last)
        for each in (on_host, on_device.numpy()):
            assert_array_equal(each, wanted)
        assert_array_equal(cache.numpy(), expected)


def test_a_fault_names_the_size_of_its_own_call():
    f = wo.compile(lambda x, rows: wo.take(x, rows, 0) * 2)
    for n in (6, 9, 20):
        assert_array_equal(f(np.arange(n), np.array([n - 1, 0])).numpy(), [2 * n - 2, 0])
    with pytest.raises(IndexError, match="index 12 is out of range for axis 0, whose size is 11"):
        f(np.arange(11), np.array([12, 0])).numpy()


def test_a_plan_for_many_sizes_goes_stale_like_any_other():
    settings, table = {"gain": 2.0}, wo.ones(64)
    f = wo.compile(lambda x: x * settings["gain"] + wo.exp(table)[: x.shape[0]] * 0 + table[0])
    for turn, n in enumerate((3, 4, 5, 5, 6, 4, 3, 7)):
        assert_allclose(f(np.ones(n)).numpy(), np.full(n, settings["gain"] + table[0].item()))
        settings["gain"] += turn % 3 == 0
        table += float(turn % 2)


def test_results_are_not_overwritten_by_later_sizes():
    f = wo.compile(layer)
    inputs = [weights(n, n, 8) for n in (9, 12, 11, 12, 10, 11)]
    for x, found in zip(inputs, list(map(f, inputs)), strict=True):
        assert_allclose(found.numpy(), layer(wo.array(x)).numpy(), rtol=1e-5)


SCALED = """
    struct Settings { count: u32, gain: f32 }
    @group(0) @binding(0) var<storage> x: array<f32>;
    @group(0) @binding(1) var<storage, read_write> y: array<f32>;
    @group(0) @binding(2) var<uniform> settings: Settings;
    @compute @workgroup_size(4) fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) all: vec3u) {
        if id.x < settings.count { y[id.x] = x[id.x] * settings.gain + f32(arrayLength(&x) + 100u * all.x); }
    }"""
REVERSED = """
    __kernel void reverse(__global const float* x, __global float* y, long last, int2 shift) {
        int i = get_global_id(0);
        y[last - i] = x[i] + shift.y + get_global_size(0);
    }"""


def test_a_kernels_grid_and_numbers_follow_the_sizes():
    scaled = wo.kernel(SCALED)

    def run(x):
        y = wo.zeros(x.shape)
        scaled(x + 1, y, {"count": x.size - 1, "gain": 1 / x.size}, grid=x.size)
        return y * 2

    f = Counted(run, sizes={"x": (wo.Size(2, 99),)})
    assert [f.check(weights(n, n)) for n in (30, 29, 2, 99, 17)] == [1] * 5


def test_a_translated_kernel_runs_no_surplus_thread(tmp_path):
    (tmp_path / "reverse.cl").write_text(REVERSED)
    reverse = wo.translate(tmp_path / "reverse.cl")["reverse"]

    def run(x):
        y = wo.zeros(x.shape)
        reverse(x, y, x.size - 1, (0, -x.size), grid=x.size)
        return y

    f = wo.compile(run)
    for n in (5, 12, 7, 20, 9):
        assert_allclose(f(weights(n, n)).numpy(), weights(n, n)[::-1], atol=1e-5)
    assert len(plans_for(run, {"x": (wo.Size(2, 1000),)}, weights(0, 5))) == 9


def test_profile_verify_and_tuning(monkeypatch, tmp_path):
    monkeypatch.setenv("WGPUOPS_CACHE", str(tmp_path))
    taps = weights(1, 4, 1, 3, 3)
    f = Counted(lambda x: wo.conv2d(x, taps, groups=4), tune=True, sizes={"x": (1, 4, wo.Size(4, 40), wo.Size(4, 40))})
    assert [f.check(weights(0, 1, 4, *sides)) for sides in ((9, 12), (31, 5))] == [1, 1]
    assert list(tmp_path.rglob("*.json"))
    assert wo.profile(f.compiled, weights(0, 1, 4, 7, 8))[-1].shape == (1, 4, 5, 6)
    assert f.plans == 1
    assert wo.verify(f.compiled, weights(0, 1, 4, 6, 11)).ok
    with pytest.raises(ValueError, match="is 41, and must be from 4 to 40"):
        wo.verify(f.compiled, weights(0, 1, 4, 6, 41))


def test_sizes_in_heavy_use_get_plans_made_for_them(monkeypatch):
    monkeypatch.setattr(families, "REVIEW_SECONDS", 30e-4)
    f = Counted(lambda x: wo.linear(x, W))
    assert [f.check(weights(n, n, 8)) for n in (3, 5, 200)] == [1, 2, 2]
    for n in [*range(150, 200)] * 2:
        f.compiled(weights(0, n, 8))
    assert f.check(weights(0, 170, 8)) == 3
    for _ in range(100):
        f.compiled(weights(0, 160, 8))
    assert f.check(weights(0, 160, 8)) == 4
    assert f.compiled.prepare((weights(0, 160, 8),), {})[0].formulas is None


def test_device_memory_follows_the_sizes_in_use():
    f = wo.compile(lambda x: wo.softmax(wo.softmax(x) * 3), sizes={"x": (wo.Size(1, 1 << 17), 64)})
    with wo.use(reopen(wo.current_device())) as device:

        def used_after(*lengths):
            for n in lengths:
                f(np.ones((n, 64), np.float32)).numpy()
            return device.memory.used

        assert used_after(10, 12) < 64 << 10
        assert 2 << 20 < used_after(9000) < 16 << 20
        assert used_after(*[11] * 2 * rooms.CALLS_BETWEEN_SWEEPS) < 64 << 10


def test_host_memory_is_flat_over_a_thousand_sizes():
    f = Counted(lambda x: wo.relu(x[1:] - x[:-1]))
    with wo.use(reopen(wo.current_device())) as device:

        def held_after(lengths):
            for n in lengths:
                f.compiled(np.ones(n, np.float32)).numpy()
            device.trim()
            gc.collect()
            return tracemalloc.get_traced_memory()[0]

        held_after([1101, 1102])
        tracemalloc.start()
        try:
            full = held_after(range(3, 1100))
            assert held_after(range(1103, 2103)) - full < 100 << 10
        finally:
            tracemalloc.stop()
    assert f.plans == 2


def test_an_export_names_the_line_that_needs_the_number():
    def f(x):
        return x + np.arange(x.shape[0])

    with pytest.raises(ValueError, match=rf"test_compiling.py:{f.__code__.co_firstlineno + 1} needs the number itself"):
        plans_for(f, {"x": (wo.Size(1, 50),)}, np.ones(4, np.float32))


def test_an_export_names_the_sizes_at_which_the_function_fails():
    with pytest.raises(ValueError, match=r"with x.shape\[0\] = 49, which sizes= allows: reshape: cannot arrange"):
        plans_for(lambda x: x.reshape(-1, 2) * 2, {"x": (wo.Size(2, 50),)}, np.ones(14, np.float32))


def test_constants_that_are_built_in_place_stay_apart_in_an_export(device):
    def f(x):
        first, second = wo.zeros(8), wo.zeros(8)
        first[:4] += 1
        second[:4] += 1
        early = first * (2 if x.shape[0] > 4 else 3)
        for each in (first, second):
            each[2:] += 1
        return x + first + second * early

    plans = plans_for(f, {"x": (wo.Size(2, 9), 8)}, weights(0, 4, 8))
    for n in (3, 7):
        served, x = next(found for each in plans if (found := each.at([n]))), weights(n, n, 8)
        storages = [device.allocate(size) for size in served.sizes]
        storages[served.inputs[0].slot] = device.upload(x)
        device.run([*served.setup, *served.launches], storages)
        (result,) = served.outputs
        assert_allclose(wo.Array(storages[result.slot], result._replace(slot=0)).numpy(), f(x).numpy())


def test_the_plans_of_an_export_share_their_constants():
    first, *others = plans_for(lambda x: wo.linear(x, wo.exp(W)), {"x": (wo.Size(0, 9), 8)}, weights(0, 4, 8))
    assert len(others) == 2 and len(first.constants) == len(first.setup) == 1
    for n in range(10):
        served = next(found for each in (first, *others) if (found := each.at([n])))
        assert (served.outputs[0].shape, served.inputs[0].slot) == ((n, 8), first.inputs[0].slot)


@pytest.mark.parametrize("steps", [1, MIN_LAUNCHES_WITH_STATE])
def test_arguments_that_are_written_take_turns_and_change_size(steps):
    def append(cache, x, filled):
        for _ in range(steps):
            x = wo.softmax(x[::-1]) + np.arange(8, dtype=np.float32) * x / 8
        cache[filled.shape[0] : filled.shape[0] + 8] = x
        return cache[: filled.shape[0] + 8].sum()

    with wo.use(checked_device()):
        compiled = wo.compile(append)
        pairs = [(wo.ones(size), wo.ones(size)) for size in (64, 64, 72)]
        for call, turn in enumerate((0, 0, 1, 0, 2, 2, 1, 1, 0)):
            inputs = weights(call, 8), np.zeros(2 + 5 * call)
            assert_allclose(compiled(pairs[turn][0], *inputs), append(pairs[turn][1], *inputs), rtol=1e-4)
        for actual, expected in pairs:
            assert_allclose(actual, expected, atol=1e-4)


def test_rules_hold_inside_another_compiled_function():
    inner = wo.compile(lambda x: x * 2, sizes={"x": (wo.Size(1, 40),)})
    outer = wo.compile(lambda x: inner(x) + 1)
    for length in (3, 7, 40):
        assert outer(np.ones(length)).numpy().tolist() == [3] * length
    with pytest.raises(ValueError, match="axis 0 of input 'x' is 41, and must be from 1 to 40"):
        outer(np.ones(41))


def test_a_rule_for_an_optional_array_holds_when_it_is_given():
    n = wo.Size(1, 8)
    masked = wo.compile(lambda x, mask=None: x if mask is None else x * mask, sizes={"x": (n,), "mask": (n,)})
    assert masked(np.ones(3)).shape == masked(np.ones(3), None).shape == (3,)
    with pytest.raises(ValueError, match="axis 0 of input 'mask' is 1, and must equal"):
        masked(np.ones(3), np.ones(1))
