"""Shapes travel as parameters, so a new shape seldom waits for the shader compiler."""

import numpy as np
import pytest

from support.calls import Call
from support.lowering import lower


def blank(*shape):
    return np.empty(shape, np.float32)


CALLS = {
    "add": lambda a, b, c: Call("add", blank(a, b), blank(b)),
    "sum": lambda a, b, c: Call("sum", blank(a, b), c % 2),
    "softmax": lambda a, b, c: Call("softmax", blank(a, b)),
    "layer_norm": lambda a, b, c: Call("layer_norm", blank(a, b), b, blank(b), blank(b)),
    "matmul": lambda a, b, c: Call("matmul", blank(a, b), blank(b, c)),
    "conv2d": lambda a, b, c: Call("conv2d", blank(1, 32, a // 8 + 1, b // 8 + 1), blank(64, 32, 3, 3), padding=1),
}


@pytest.mark.parametrize("op", CALLS)
def test_a_thousand_shapes_need_at_most_thirty_pipelines(op, rng):
    sizes = rng.integers(1, 1025, (1000, 3)).tolist()
    assert len({launch.shader for size in sizes for launch in lower(CALLS[op](*size))[1]}) <= 30
