"""A translation and its description, as release 0.1.0 wrote them, still run. These files are never written again."""

from pathlib import Path

import numpy as np

import wgpuops as wo


def test_a_description_of_version_1_takes_the_originals_arguments():
    mix = wo.kernel(Path(__file__).parent / "version_1/mix.wgsl")
    x, y = np.arange(8, dtype=np.float32), np.zeros(8, np.float32)
    mix(x, y, {"gain": 2.0, "shift": 1}, 6, wo.Local(16), grid=8, workgroup=4)
    assert y.tolist() == [7, 5, 3, 1, 15, 13, 0, 0]
