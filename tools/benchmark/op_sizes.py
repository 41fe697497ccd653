"""The three sizes at which every op is timed, and shorthand for its rows."""

import math
from typing import Any, NamedTuple

from tools.benchmark.row import Data, Row


class Size(NamedTuple):
    matrix: tuple[int, int]
    image: tuple[int, int, int, int]
    square: int
    feature_map: tuple[int, int, int, int]
    attention: tuple[int, int, int, int]
    vector: int
    vocabulary: int


# In float32 a large matrix or image is 128 MiB. An awkward one is about as big, and fills no tile.
SIZES = {
    "small": Size((64, 256), (1, 16, 32, 32), 64, (1, 16, 16, 16), (1, 4, 32, 32), 4096, 1000),
    "awkward": Size((8183, 4099), (8, 67, 251, 249), 1000, (8, 67, 55, 55), (2, 12, 1001, 64), 16_769_023, 128_255),
    "large": Size((8192, 4096), (8, 64, 256, 256), 1024, (8, 64, 56, 56), (2, 12, 1024, 64), 1 << 24, 128_256),
}


def case(name: str, *args: Any, **kwargs: Any) -> Row:
    """The name's first word is the op."""
    return Row(name, name.split()[0], args, kwargs)


def weight(*shape: int) -> Data:
    """Scaled so that a layer's output is as large as its input."""
    bound = math.sqrt(3 / math.prod(shape[1:]))
    return Data(shape, -bound, bound, constant=True)


def per_channel(count: int) -> Data:
    return Data((count,), 0.5, 1.5, constant=True)
