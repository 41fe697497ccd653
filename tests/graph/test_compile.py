import collections
import copy
import dataclasses
import itertools
import pickle
import runpy
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wgpuops as wo
from support.backends import ROOT, require_module
from wgpuops.graph import plans
from wgpuops.runtime import replay
from wgpuops.runtime.selection import reopen

X = np.arange(-3, 9, dtype=np.float32).reshape(3, 4)
Pair = collections.namedtuple("Pair", "low high")

DOUBLE = """
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@compute @workgroup_size(1)
fn main(@builtin(global_invocation_id) id: vec3<u32>) { y[id.x] += 2.0 * x[id.x]; }
"""


@wo.compile
def decorated(x):
    return wo.relu(x) + 1


def counted(function):
    """The compiled function, and a list that grows with each trace."""
    traces = []
    return wo.compile(lambda *args, **kwargs: traces.append(1) or function(*args, **kwargs)), traces


def test_it_traces_once_for_each_shape_and_dtype():
    f, traces = counted(lambda x: x * 2)
    rows = wo.array(X)
    for given in (X[0], X[1].astype(np.float64), rows[0], rows[1], rows[2, ::-1], X[0, ::-1]):
        assert_array_equal(f(given).numpy(), 2 * np.asarray(given))
    assert len(traces) == 1
    for given in (X, X.T, rows.T, X.astype(np.int32), X.astype(np.float16), X[:0], X[0, 0, ...]):
        assert_array_equal(f(given).numpy(), 2 * np.asarray(given), strict=True)
    assert len(traces) == 8  # The second size is traced both with symbols and without.


def test_settings_that_python_calls_equal_get_their_own_traces():
    f, traces = counted(lambda x, by: x * by)
    ones = np.ones(1, np.int32)
    assert [f(ones, by=by).dtype for by in (1, 1.0)] == [np.int32, np.float32]
    assert [bool(np.signbit(f(ones, by=by).item())) for by in (0.0, -0.0)] == [False, True]
    assert all(np.isnan(f(ones, by=float("nan")).item()) for _ in range(2))
    assert len(traces) == 5


def test_so_do_the_numbers_inside_a_setting():
    options = dataclasses.make_dataclass("Options", ["by"], frozen=True)
    f, traces = counted(lambda x, rows, options: x[rows] * options.by[0])
    ones = np.ones(2, np.int32)
    assert [f(ones, slice(1), options((by,))).dtype for by in (1, 1.0, 1)] == [np.int32, np.float32, np.int32]
    assert len(traces) == 2


def test_arguments_and_results_nest():
    @wo.compile
    def f(inputs, *, bounds):
        total = inputs["a"] + inputs["b"][0]
        return {"pair": Pair(wo.minimum(total, bounds.low), total), "again": [total, None], "size": total.size}

    result = f({"a": X, "b": [X]}, bounds=Pair(0.0, 1.0))
    assert_array_equal(result["pair"].low.numpy(), np.minimum(2 * X, 0))
    assert_array_equal(result["again"][0].numpy(), 2 * X)
    assert (result["again"][1], result["size"]) == (None, 12)


@pytest.mark.parametrize("place", [np.asarray, wo.array])
def test_results_outlive_later_calls(place):
    f = wo.compile(lambda x, unused: (x + 1, x, x.T[1:], wo.array(X), wo.ones(2)))
    results = [f(place(X * call), X) for call in range(40)]
    for call, arrays in reversed(list(enumerate(results))):
        for array, wanted in zip(arrays, (X * call + 1, X * call, (X * call).T[1:], X, np.ones(2)), strict=True):
            assert_array_equal(array.numpy(), wanted)
            assert_array_equal(array.numpy(), wanted)


def test_a_long_function_takes_any_mix_of_host_and_device_arrays():
    def long(x, y, empty):
        for _ in range(3 * replay.LAUNCHES_PER_COPY):
            x = (x[::-1] + y)[:, ::-1]
        return x + empty.sum()

    f = wo.compile(long)
    places = list(itertools.product([np.asarray, lambda x: wo.array(x) + 0], repeat=3))
    cases = [(X * call, X + call, X[:0]) for call in range(len(places))]
    results = [
        f(*(put(each) for put, each in zip(p, case, strict=True))) for p, case in zip(places, cases, strict=True)
    ]
    for case, result in zip(cases, results, strict=True):
        assert_array_equal(result.numpy(), long(*case))


def test_a_repeated_call_notices_another_layout_dtype_or_device():
    f, square = wo.compile(lambda x: x + 1), X[:3, :3].copy()
    x, other = wo.array(square), reopen(wo.current_device())
    cases = [(x.T, square.T), (x[::-1], square[::-1]), (x.astype(np.int32), square.astype(np.int32))]
    for changed, same in [*cases, (wo.array(square, device=other), square)]:
        f(x), f(x)
        result = f(changed)
        assert result.device is changed.device
        assert_array_equal(result.numpy(), same + 1, strict=True)


def test_calls_keep_their_order_among_eager_ops():
    f, x = wo.compile(lambda x: wo.softmax(x) * 0 + x * 2), wo.array(X)
    mixed = [f(x + call) + f(X * call) for call in range(5)]
    assert [each[0, 0].item() for each in mixed] == [2 * (call - 3) - 6 * call for call in range(5)]


def test_closed_over_arrays_are_followed():
    host, device, double = X.copy(), wo.array(X), wo.kernel(DOUBLE)
    f = wo.compile(lambda x: x + host + device)
    f(X)
    host[:] = 0
    double(X, device, grid=(12,))
    assert_array_equal(device.numpy(), 3 * X)
    assert_array_equal(f(X).numpy(), 4 * X)


def test_an_array_changed_during_the_trace_is_read_as_it_was_at_each_use():
    def f(x):
        scratch = np.zeros(4, np.float32)
        for step in range(3):
            scratch[:] = step
            x = x + scratch
        return x

    assert_array_equal(wo.compile(f)(X).numpy(), X + 3)


def test_traces_share_their_weights(rng):
    weight = rng.standard_normal((2048, 256), np.float32)
    f = wo.compile(lambda x: wo.softmax(wo.softmax(x)) + (wo.array(weight) * 2)[: len(x)])
    with wo.use(reopen(wo.current_device())) as device:
        for rows in range(1, plans.MAX_REPLAYS + 3):
            f(np.ones((rows, 256))).numpy()
        assert weight.nbytes <= device.memory.used < 1.25 * weight.nbytes


def test_a_kernel_traces_like_any_op():
    double = wo.kernel(DOUBLE)

    def f(x):
        y = wo.ones(x.shape)
        double(x + 1, y, grid=(12,))
        before = y * 1
        double(y.T.copy().T, y, grid=(12,))
        return before, y + 1

    compiled = wo.compile(f)
    for x in (X, -X, 2 * X):
        before, after = compiled(x)
        assert_array_equal(before.numpy(), 2 * x + 3)
        assert_array_equal(after.numpy(), 6 * x + 10)
    # Its contents may already be on their way to the host.
    double(X, before, grid=(12,))
    result = compiled(X)[0]
    double(X, result, grid=(12,))
    assert_array_equal(result.numpy(), 4 * X + 3)


@pytest.mark.parametrize("read", [bool, float, np.asarray, wo.Array.numpy, wo.Array.item])
def test_reading_a_value_in_a_trace_raises(read):
    with pytest.raises(TypeError, match="being traced"):
        wo.compile(lambda x: read(x.sum()))(X)
    assert (wo.array(X) + 1).sum().item() == 42


def test_what_cannot_be_traced_is_named():
    leaked = []
    wo.compile(lambda x: leaked.append(x + 1))(X)
    for call, message in [
        (lambda: leaked[0] + 1, "while tracing"),
        (lambda: wo.compile(lambda x: x + leaked[0])(X), "another call"),
        (lambda: decorated({1, 2}), "hashable setting.* got set"),
        (lambda: wo.compile(lambda x: collections.deque([x]))(X), "result must be.* got deque"),
        (lambda: wo.compile(X), "expected a function"),
    ]:
        with pytest.raises(TypeError, match=message):
            call()


def test_compiled_functions_nest_and_serve_as_methods():
    class Model:
        def __init__(self, gain):
            self.gain = gain

        @wo.compile(tune=False)
        def forward(self, x):
            return decorated(x) * self.gain

    for gain in (2, 3):
        assert_array_equal(Model(gain).forward(X).numpy(), gain * (np.maximum(X, 0) + 1))


def test_arrays_and_compiled_functions_pickle():
    for function in (decorated, wo.compile(wo.relu)):
        first, second = (pickle.loads(pickle.dumps(function)) for _ in range(2))
        assert first is second
        assert_array_equal(first(pickle.loads(pickle.dumps(wo.array(X).T))).numpy(), function(X.T).numpy())


def test_a_deep_copy_traces_its_own_weights():
    class Model:
        weight = 2.0

        def __call__(self, x):
            return x * self.weight

    original = wo.compile(Model())
    copy.deepcopy(original)(X)
    changed = copy.deepcopy(original)
    changed.function.weight = 3.0
    assert_array_equal(changed(X).numpy(), 3 * X)


def test_a_spawned_process_runs_a_compiled_function(tmp_path):
    script = tmp_path / "main.py"
    script.write_text("""
import multiprocessing, wgpuops as wo

@wo.compile
def double(x):
    return x * 2

if __name__ == "__main__":
    x = double(wo.array([1, 2]))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(double, (x,)).tolist())
""")
    assert subprocess.run([sys.executable, script], capture_output=True, timeout=120).stdout.strip() == b"[4, 8]"


@pytest.mark.parametrize("scheduler", ["threads", pytest.param("processes", marks=pytest.mark.slow)])
def test_the_dask_example_matches_one_large_batch(scheduler):
    require_module("dask")
    example = runpy.run_path(str(ROOT / "examples" / "dask_batches.py"))
    images = example["make_images"](20)
    expected = example["embed"].function(images.compute()).numpy()
    assert_allclose(example["embed_all"](images).compute(scheduler=scheduler, num_workers=2), expected, atol=1e-5)


def test_numbers_in_nested_dataclasses_keep_their_kind():
    holder = dataclasses.make_dataclass("Holder", ["value"], frozen=True)
    scaled, x = wo.compile(lambda x, outer: x * outer.value.value), np.full(1, 3, np.int32)
    assert [scaled(x, holder(holder(factor))).dtype for factor in (4, 4.0)] == [np.int32, np.float32]
