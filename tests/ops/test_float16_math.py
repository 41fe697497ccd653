"""Float16 has so few values that its own, quicker functions can be tried at every one."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import wgpuops as wo
from support.calls import Call
from support.elementwise_cases import COMPARISONS

EVERY_HALF = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
OWN_FUNCTIONS = "sin cos tan arcsin arccos sinh arcsinh arccosh arctanh expm1 log1p erfinv softplus"


def rank(x):
    """Neighbouring float16s differ by one, infinities included."""
    bits = x.view(np.int16).astype(np.int32)
    return np.where(bits < 0, -(bits & 0x7FFF), bits)


def assert_rounded(call, share_that_may_differ):
    """Within one float16 of the true value, and nearly always the nearest."""
    with np.errstate(all="ignore"):
        actual, expected = call.apply(getattr(wo, call.op)).numpy(), call.expected().astype(np.float16)
    assert_array_equal(np.isnan(actual), np.isnan(expected))
    distance = np.abs(rank(actual) - rank(expected))[~np.isnan(expected)]
    assert distance.max() <= 1
    assert distance.mean() <= share_that_may_differ


@pytest.mark.parametrize("op", OWN_FUNCTIONS.split())
def test_every_argument(op):
    assert_rounded(Call(op, EVERY_HALF), 0.02)


@pytest.mark.parametrize("beta", [1e-3, 3.0, -2.0])
def test_softplus_at_any_steepness(beta):
    assert_rounded(Call("softplus", EVERY_HALF, beta=beta), 0.02)


@pytest.fixture
def others(rng):
    chosen = [0.0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 2, 3, 0.5, 41, -41, 0.1, 63.5, -63.5, 2047, 65504, 6e-8]
    return np.concatenate([np.float16(chosen), rng.choice(EVERY_HALF, 14)])[:, None]


def test_power(others):
    # Whole arrays, since NumPy takes a repeated exponent of 0.5 for a square root, which differs at -inf.
    every, some = (each.copy() for each in np.broadcast_arrays(EVERY_HALF, others))
    assert_rounded(Call("power", every, some), 0.002)
    assert_rounded(Call("power", some, every), 0.002)
    assert_array_equal(wo.power(EVERY_HALF, 2).numpy(), wo.square(EVERY_HALF).numpy())


@pytest.mark.parametrize("op", ["mod", "floor_divide", *COMPARISONS])
def test_remainders_and_comparisons_are_exact(op, others):
    for a, b in ((EVERY_HALF, others), (others, EVERY_HALF)):
        with np.errstate(all="ignore"):
            expected = getattr(np, op)(a, b)
        assert_array_equal(getattr(wo, op)(a, b).numpy(), expected)
