"""Concatenations whose pieces are stored in place."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import wgpuops as wo
from support.running import checked_device
from wgpuops.graph import interpret, joining, plan, trace
from wgpuops.reference import max_error
from wgpuops.runtime import Capabilities

RNG = np.random.default_rng(0)
WEIGHT = RNG.standard_normal((4, 64, 3, 3), np.float32) / 8


@pytest.fixture(autouse=True, scope="module")
def poisoned_memory():
    with wo.use(checked_device()):
        yield


def conv(x, side=3):
    return wo.conv2d(x, WEIGHT[:, : x.shape[1], :side, :side], padding=side // 2)


def branches(x):
    x = conv(x)
    return conv(wo.concatenate([wo.relu(conv(x, 1)), wo.relu(conv(x)), wo.max_pool2d(x, 3, 1, 1)], 1), 1)


def skip_connection(x):
    fine = wo.relu(conv(x))
    coarse = wo.interpolate(conv(wo.max_pool2d(fine, 2)), scale_factor=2)
    return conv(wo.concatenate([coarse, fine], 1))


def growing_list(x):
    features = [conv(x)]
    for _ in range(3):
        features.append(conv(conv(wo.concatenate(features, 1), 1)))
    return conv(wo.concatenate(features, 1), 1)


def growing_array(x):
    x = conv(x)
    for _ in range(3):
        x = wo.concatenate([x, conv(conv(x, 1))], 1)
    return conv(x, 1)


@pytest.mark.parametrize("network", [branches, skip_connection, growing_list, growing_array])
def test_a_network_copies_nothing_and_serves_any_size(network):
    images = [RNG.standard_normal((2, 4, *sides), np.float32) for sides in ((6, 8), (10, 4))]
    names = {origin.ops for origin in plan(trace(network, images[0]), Capabilities()).origins}
    assert not any(name.startswith(("concatenate", "assign")) for name in names)
    side = {"low": 4, "high": 32, "multiple_of": 2}
    compiled = wo.compile(network, sizes={"x": (2, 4, wo.Size(**side), wo.Size(**side))})
    for x in images:
        assert max_error(compiled(x).numpy(), interpret(trace(network, x), [x])[0]) < 1e-5


@pytest.mark.parametrize(
    "function",
    [lambda x: wo.concatenate([x, x[::-1]]), lambda x: wo.concatenate([-x[:, 4:], x[:, :4]], 1) * x + 1],
    ids=["pieces that exist already", "one that is fused with what follows"],
)
def test_a_concatenation_stays_where_it_is_less_work(function):
    origins = plan(trace(function, np.ones((8, 8), np.float32)), Capabilities()).origins
    assert any(origin.ops.startswith("concatenate") for origin in origins)


def run(xp, steps, x, returned):
    arrays = [x, x * 2]
    for kind, picks, axis in steps:
        first, *others = (arrays[-1 - pick % len(arrays)] for pick in picks)
        if kind == "join":
            pieces = [first, *(each for each in others if each.shape[1 - axis] == first.shape[1 - axis])]
            arrays += [xp.concatenate(pieces[:-1] or pieces, axis)] * (len(pieces) > 2) + [xp.concatenate(pieces, axis)]
        elif kind == "write":
            first[0] += 1
        else:
            arrays.append(CHANGES[kind](first))
    return [arrays[-1] + 0, *(arrays[-1 - pick % len(arrays)].sum(axis=0) for pick in returned), arrays[-2]]


CHANGES = {
    "add": lambda x: x + 3,
    "negate": lambda x: -x,
    "block": lambda x: x[-2:, -4:] * 2,
    "view": lambda x: x[:, -4:],
    "turn": lambda x: x.T,
    "flip": lambda x: x[::-1] - x,
    "product": lambda x: x @ np.eye(x.shape[1], dtype=np.float32)[::-1],
}
PICKS = st.lists(st.integers(0, 4), min_size=2, max_size=4, unique=True)
STEPS = st.tuples(st.sampled_from([*["join"] * 5, "add", "write", *CHANGES]), PICKS, st.integers(0, 1))


@given(st.lists(STEPS, min_size=3, max_size=7), st.lists(st.integers(0, 6), max_size=2))
def test_random_programs_are_right_even_where_it_does_not_pay(steps, returned):
    x = np.arange(16, dtype=np.float32).reshape(4, 4)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(joining, "_worthwhile", lambda wholes, *_: wholes)
        results = wo.compile(lambda x: run(wo, steps, x, returned))(wo.array(x))
    for ours, numpys in zip(results, run(np, steps, x, returned), strict=True):
        assert_array_equal(ours.numpy(), numpys)
