"""The calls whose results are in recordings/."""

from pathlib import Path

import numpy as np

import wgpuops as wo
from wgpuops.testing import assert_matches_original

HERE = Path(__file__).parent
X = np.float32([1, 2, 3, 4])


def test_opencl():
    arrays = assert_matches_original(
        HERE / "scale.cl", "scale", X, (0, 0.5), wo.Local(16), grid=4, defines={"EXTRA": 1}
    )
    assert arrays["x"].tolist() == [4.5, 7.5, 10.5, 13.5]


def test_metal():
    arrays = assert_matches_original(HERE / "scale.metal", "scale", X, {"add": 1, "gain": 2.0}, grid=4, workgroup=2)
    assert arrays["x"].tolist() == [3, 5, 7, 9]


def test_glsl():
    arrays = assert_matches_original(HERE / "scale.comp", "main", np.int32(X), 1, grid=4, constants={"gain": 5})
    assert [array.tolist() for array in arrays.values()] == [[6, 11, 16, 21]]
