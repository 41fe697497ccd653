"""An export's constants, end to end, cut into files."""

import bisect
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from wgpuops.graph import Constant
from wgpuops.runtime import Storage
from wgpuops.sizes import round_up
from wgpuops.web.files import File, Files, Json, add_file

# Some static hosts refuse files over 25 MiB.
SHARD_BYTES = 16 << 20


class Weights:
    def __init__(self, published: Callable[[Constant], Constant]) -> None:
        self._published = published
        self._places: dict[str, int | None] = {}
        self._constants: list[Constant] = []
        self._starts = [0]

    def place(self, constant: Constant) -> int | None:
        """Where the constant starts. Zeros have no place, since a browser's new buffers hold them."""
        if constant.key not in self._places:
            constant = self._published(constant)
            self._places[constant.key] = None
            if any(_part(constant, at, at + SHARD_BYTES).any() for at in range(0, constant.nbytes, SHARD_BYTES)):
                self._places[constant.key] = self._starts[-1]
                self._constants.append(constant)
                self._starts.append(self._starts[-1] + round_up(constant.nbytes, 4))
        return self._places[constant.key]

    def shards(self, files: Files) -> list[Json]:
        return [
            add_file(files, "weights", ".bin", File.made_by(partial(self._shard, start)))
            for start in range(0, self._starts[-1], SHARD_BYTES)
        ]

    def _shard(self, start: int) -> bytearray:
        stop = min(start + SHARD_BYTES, self._starts[-1])
        shard = bytearray(stop - start)
        for index in range(bisect.bisect_right(self._starts, start) - 1, bisect.bisect_left(self._starts, stop)):
            first = self._starts[index]
            part = _part(self._constants[index], max(start - first, 0), stop - first)
            at = max(first - start, 0)
            memoryview(shard)[at : at + part.size] = part.data
        return shard


def _part(constant: Constant, start: int, stop: int) -> NDArray[np.uint8]:
    source = constant.source
    if isinstance(source, Storage):
        return source.device.read(source, start, min(stop, source.nbytes) - start)
    return constant.data()[start:stop]
