"""The GEMM core's tile shapes, and the model that ranks them for a problem and a device."""

from functools import lru_cache
from math import cbrt
from typing import NamedTuple

from wgpuops.runtime.launch import Capabilities
from wgpuops.sizes import ceil_div, round_up


class Tile(NamedTuple):
    rows: int
    columns: int
    depth: int
    thread_rows: int
    thread_columns: int
    # With two copies of the operands in workgroup memory, each step needs one barrier instead of two.
    stages: int = 1
    # Teams of threads that share out each step's depth, and add up their sums at the end.
    slices: int = 1

    @property
    def threads(self) -> int:
        return self.slices * self.rows * self.columns // (self.thread_rows * self.thread_columns)

    @property
    def run(self) -> int:
        """Neighbouring threads that load from one line, where it lies along k."""
        return min(self.depth // 4, 8)

    def pitch(self, lines: int, along_k: bool = True) -> int:
        """Floats in a staged row: padded, if need be, so that the steps written at once fall in different banks."""
        unit = 32 // self.run
        return (ceil_div(lines, unit) | 1) * unit if along_k else lines

    @property
    def workgroup_bytes(self) -> int:
        return 4 * self.stages * self.depth * (self.pitch(self.rows) + self.pitch(self.columns))


class Tiling(NamedTuple):
    tile: Tile
    # k is cut into this many parts, whose sums a second dispatch adds.
    parts: int

    def __str__(self) -> str:
        return f"{'x'.join(map(str, self.tile))}/{self.parts}"


# Each tile's speed on a full device, as a share of the arithmetic peak.
TILES = {
    Tile(128, 128, 8, 16, 8, stages=2): 0.79,
    Tile(128, 128, 16, 8, 8, stages=2): 0.70,
    Tile(64, 128, 16, 8, 8): 0.74,
    Tile(64, 64, 16, 8, 4): 0.64,
    Tile(48, 64, 16, 12, 4): 0.62,
    Tile(128, 32, 16, 8, 4): 0.58,
    Tile(32, 64, 16, 8, 4): 0.56,
    Tile(32, 64, 32, 4, 4): 0.50,
    Tile(32, 32, 16, 4, 4): 0.46,
    Tile(16, 64, 16, 4, 4): 0.46,
    Tile(64, 16, 16, 4, 4): 0.37,
}
# Sizes that are not multiples of four need shader variants of their own, so they share fewer tiles.
RAGGED_TILES = (Tile(64, 128, 16, 8, 8), Tile(64, 64, 16, 8, 4), Tile(32, 32, 16, 4, 4))
SOFTWARE_TILE = Tile(32, 32, 8, 4, 4)

# A longer run of k in one thread costs accuracy, and nears Mesa 22's cap on loops.
MAX_DEPTH = 8192
_PARTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256)
_LEAST_DEPTH, _AMPLE_DEPTH = 16, 128
_FEW_PARTIAL_SUMS = 1 << 20
_CANDIDATES = 10
_CPU_THREADS = 2048

# The model counts cycles of one compute unit. Its constants are fitted to timings of real layers on an H100.
_THREADS_PER_UNIT = 496
_LANES_PER_UNIT = 128
# Storing one of a thread's sums takes as long as this many steps of k.
_STEPS_PER_STORE = 0.29
# A unit that holds only this many threads runs at half speed.
_HALF_SPEED_THREADS = 20
_BARRIER_TO_BARRIER = 228
_DISPATCH = 5100
_PER_PARTIAL_SUM = 0.13


def part_depth(k: int, tiling: Tiling) -> int:
    return round_up(ceil_div(k, tiling.parts), tiling.tile.depth)


def cycles(tiling: Tiling, batch: int, m: int, n: int, k: int, limits: Capabilities) -> float:
    units = max(limits.parallel_threads // _THREADS_PER_UNIT, 1)
    tile, depth = tiling.tile, part_depth(k, tiling)
    each_unit = ceil_div(batch * tiling.parts * ceil_div(m, tile.rows) * ceil_div(n, tile.columns), units)
    sums = tile.thread_rows * tile.thread_columns
    products = (each_unit * tile.threads + _HALF_SPEED_THREADS) * sums * (depth + _STEPS_PER_STORE * sums)
    throughput = products / (_LANES_PER_UNIT * TILES.get(tile, 1.0))
    latency = depth * (_BARRIER_TO_BARRIER / tile.depth + sums)
    summing = _DISPATCH + _PER_PARTIAL_SUM * tiling.parts * batch * m * n / units if tiling.parts > 1 else 0
    # Whichever limit is larger rules, and both count when they are close.
    return cbrt(throughput**3 + latency**3) + summing


@lru_cache(maxsize=1024)
def tilings(batch: int, m: int, n: int, k: int, limits: Capabilities, aligned: bool = True) -> list[Tiling]:
    """The default tiling, then the others worth timing."""
    tiles = [
        tile
        for tile in TILES
        if tile.workgroup_bytes <= limits.workgroup_bytes and tile.threads <= limits.max_invocations
    ]
    least = ceil_div(k, MAX_DEPTH)
    room = min(limits.max_binding_bytes // (4 * batch * m * n), k // _LEAST_DEPTH)
    # Partial sums that are large, beside the work that each part saves, cost more in memory than they gain in time.
    room = min(room, max(_FEW_PARTIAL_SUMS // (batch * m * n), k // _AMPLE_DEPTH))
    counts = [least, *(parts for parts in _PARTS if least < parts <= room)]
    candidates = [Tiling(tile, parts) for tile in tiles for parts in counts]
    candidates = [each for each in candidates if each.parts == least or ceil_div(k, part_depth(k, each)) == each.parts]
    ranked = sorted(candidates, key=lambda tiling: cycles(tiling, batch, m, n, k, limits))
    if limits.parallel_threads <= _CPU_THREADS:
        # A CPU compiles a large unrolled tile for longer than it then runs it.
        default = Tiling(SOFTWARE_TILE, least)
    else:
        default = next(each for each in ranked if aligned or each.tile in RAGGED_TILES)
    return list(dict.fromkeys([default, *ranked]))[:_CANDIDATES]
