"""Each kernel's WGSL translation against the original, on every GPU here. Run with `pytest examples/kernels`."""

from pathlib import Path

import numpy as np

import wgpuops as wo
from wgpuops.testing import assert_matches_original

HERE = Path(__file__).parent


def test_saxpy(gpu):
    x, y = np.random.default_rng(0).standard_normal((2, 1000), np.float32)
    assert_matches_original(HERE / "saxpy.cl", "saxpy", x, y, 2.0, 1000, grid=(1000,), workgroup=(64,))


def test_row_norm(gpu):
    rows = np.random.default_rng(0).standard_normal((5, 300), np.float32)
    arguments = rows, np.zeros_like(rows), {"width": 300, "gain": 0.5}, wo.Local(32 * 4)
    results = assert_matches_original(HERE / "row_norm.metal", "row_norm", *arguments, grid=(5 * 32,), workgroup=(32,))
    np.testing.assert_allclose(np.sqrt(np.mean(results["scaled"] ** 2, axis=1)), 0.5, rtol=1e-4)


def test_histogram(gpu):
    values = np.random.default_rng(0).standard_normal(1000, np.float32)
    arguments = values, np.zeros(8, np.uint32), {"count": 1000, "low": -2.0, "high": 2.0}
    assert_matches_original(HERE / "histogram.comp", "main", *arguments, grid=(1000,), constants={"bins": 8})


def test_softmax(gpu):
    scores = np.random.default_rng(0).standard_normal((5, 300), np.float32)
    arguments = scores, np.zeros_like(scores), 300
    results = assert_matches_original(HERE / "softmax.cu", "softmax", *arguments, grid=(5 * 64,), workgroup=(64,))
    np.testing.assert_allclose(results["shares"].sum(axis=1), 1, rtol=1e-5)


def test_oil_paint(gpu):
    photo = np.random.default_rng(0).integers(256, size=(12, 16, 4), dtype=np.uint8)
    arguments = photo, np.zeros_like(photo), np.int32([3]), 16, 12
    assert_matches_original(HERE / "oil_paint.cl", "oil_paint", *arguments, grid=(16, 12), workgroup=(8, 8))
