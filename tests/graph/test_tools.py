"""Tuning, profiling and verification."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import wgpuops as wo
from wgpuops.graph import tuning_cache
from wgpuops.ops.dispatch import apply
from wgpuops.ops.expression import Expr
from wgpuops.ops.lowering.elementwise import compute
from wgpuops.ops.node import Op
from wgpuops.ops.view import dense
from wgpuops.reference import max_error
from wgpuops.runtime import Device

X = np.linspace(-2, 2, 24, dtype=np.float32).reshape(4, 6)

# Ways to double, each with the time that the test's clock gives it.
FORMULAS = {"{0} * 2.0": 3.0, "{0} + {0}": 2.0, "{0} * 2.5": 1.0, "{0} / 0.5": 4.0}


def lower_double(builder, sink, x):
    compute(builder, sink, Expr(builder.choose("formula", list(FORMULAS)), (x,), x.dtype))


DOUBLE = Op("double", lambda x: dense(x.shape, x.dtype), lower_double)


def double(x):
    return apply(DOUBLE, x)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WGPUOPS_CACHE", str(tmp_path))
    return tuning_cache.cache_folder()


@pytest.fixture
def timings(monkeypatch):
    taken = []

    def time(device, launches, storages, repeats=1):
        taken.append(next(t for formula, t in FORMULAS.items() if formula.format("x0") in launches[0].shader.source))
        return taken[-1]

    monkeypatch.setattr(Device, "time_together", time)
    monkeypatch.setattr(Device, "warm_up", lambda *_: None)
    return taken


def test_the_fastest_right_candidate_wins_and_is_remembered(cache, timings, capsys):
    tuned = wo.compile(lambda x: double(double(x)), tune=True)
    assert_array_equal(tuned(X).numpy(), 4 * X)
    assert all("x0 + x0" in launch.shader.source for launch in tuned.prepare((X,), {})[0].launches)
    assert capsys.readouterr().err == "tuning 1 of 1: double (4, 6)\n"
    assert {path.read_text() for path in cache.iterdir()} == {'{"formula": "{0} + {0}"}', '{"plan": "tuned"}'}
    timings.clear()
    assert_array_equal(wo.compile(double, tune=True)(X).numpy(), 2 * X)
    assert not timings
    wo.compile(double, tune=True)(X[1:])
    assert timings


@pytest.mark.parametrize("sizes", [None, {"x": (wo.Size(2, 50), 6)}])
def test_winners_that_slow_the_whole_function_are_dropped(cache, timings, monkeypatch, sizes):
    alone = Device.time_together

    def time(device, launches, storages, repeats=1):
        device.run(launches, storages)
        seconds = alone(device, launches, storages)
        return 1 / seconds if len(launches) > 2 else seconds

    def f(x):
        y = double(double(x))
        calls[0] += y[0, 0] * 0 + 1
        return y

    def sources():
        tuned = wo.compile(f, tune=True, sizes=sizes)
        assert_array_equal(tuned(X).numpy(), 4 * X)
        return [launch.shader.source for launch in tuned.prepare((X,), {})[0].launches]

    monkeypatch.setattr(Device, "time_together", time)
    calls = wo.zeros(4)
    assert not any("x0 + x0" in source for source in sources())
    assert calls.tolist() == [1, 0, 0, 0]
    timings.clear()
    assert not any("x0 + x0" in source for source in sources())
    assert not timings


@pytest.mark.parametrize("damage", [b"", b'{"formula": "{0', b"\xff\xfe\x00", b"[1]", b'{"formula": []}', b"[" * 99999])
def test_a_damaged_entry_is_tuned_again(cache, timings, damage):
    wo.compile(double, tune=True)(X)
    (entry,) = cache.iterdir()
    good = entry.read_bytes()
    entry.write_bytes(damage)
    assert_array_equal(wo.compile(double, tune=True)(X).numpy(), 2 * X)
    assert entry.read_bytes() == good


def test_a_cache_that_cannot_be_written_costs_only_time(cache, timings):
    cache.write_text("a file in the folder's place")
    assert_array_equal(wo.compile(double, tune=True)(X).numpy(), 2 * X)


def test_writers_at_the_same_time_lose_no_entry(cache):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: tuning_cache.store(f"key{n % 20}", {"tile": str(n % 20)}), range(200)))
    assert [tuning_cache.recall(f"key{n}") for n in range(20)] == [{"tile": str(n)} for n in range(20)]
    assert len(list(cache.iterdir())) == 20


@pytest.mark.slow
def test_a_tuned_convolution_is_right(cache, rng):
    x, weight = rng.standard_normal((1, 8, 9, 9), np.float32), rng.standard_normal((8, 8, 3, 3), np.float32)

    def f(x):
        return wo.relu(wo.conv2d(x, weight, padding=1))

    assert max_error(wo.compile(f, tune=True)(x).numpy(), f(x).numpy()) < 1e-5
    assert len(list(cache.iterdir())) == 1


def test_a_profile_has_a_row_for_each_dispatch():
    a, b = np.ones((32, 16), np.float32), np.ones((16, 32), np.float32)
    profile = wo.profile(lambda x, y: wo.softmax(wo.relu(x @ y)), a, y=b)
    assert [(row.ops, row.shape) for row in profile] == [("matmul + relu", (32, 32)), ("softmax", (32, 32))]
    assert (profile[0].flops, profile[0].nbytes) == (2 * 32 * 32 * 16, 4 * a.nbytes)
    assert profile.seconds > profile[0].seconds > 0
    header, first, _, total = str(profile).splitlines()
    assert header.split()[-2:] == ["GB/s", "GFLOP/s"]
    assert "matmul + relu" in first
    assert "total" in total
    assert wo.profile(wo.matmul, a, b[:, 0])[0].flops == 2 * a.size


def test_a_sound_function_verifies():
    def f(x):
        y = wo.layer_norm(wo.linear(x, X) + wo.ones(4), 4, X[0, :4], X[1, :4])
        return (y - y.mean()).sum(), wo.conv2d(x[None, None], X[None, None, :3, :3]).astype(np.float16) * 3

    report = wo.verify(wo.compile(f), X)
    assert report.ok, report
    assert [check.op for check in report][:4] == ["linear", "full", "add", "layer_norm"]
    assert str(report).startswith("ok: 10 ops")
    assert len(report.table().splitlines()) == 11


@pytest.mark.parametrize(
    ("function", "op", "problem"),
    [
        (lambda x: wo.sqrt(wo.log(x + 3) - 1) + 1, "sqrt", "makes a NaN at index (0, 0)"),
        (lambda x: (x * 40_000).astype(np.float16) + 1, "astype", "overflows float16: the value at index (0, 0) is -8"),
        (lambda x: wo.exp(x.astype(np.float16) * 6) * 0, "exp", "overflows float16"),
        (lambda x: apply(WRONG_TANH, x + 1) * 2, "tanh", "departs from its definition"),
    ],
)
def test_verify_names_the_first_op_that_goes_wrong(function, op, problem):
    report = wo.verify(function, X)
    assert not report.ok
    assert not report
    assert (report.first.op, report.first.where) == (op, f"{__file__}:{function.__code__.co_firstlineno}")
    assert problem in str(report)


WRONG_TANH = Op("tanh", DOUBLE.check, lambda builder, sink, x: compute(builder, sink, Expr("sin({0})", (x,), x.dtype)))
