"""The GEMM core's tile shapes, and the model that ranks them for a problem and a device."""

from functools import lru_cache
from typing import NamedTuple

from wgpuops.ops.view import ceil_div, round_up
from wgpuops.runtime.launch import Capabilities


class Tile(NamedTuple):
    rows: int
    columns: int
    depth: int
    thread_rows: int
    thread_columns: int
    # With two copies of the operands in workgroup memory, each step needs one barrier instead of two.
    stages: int = 1

    @property
    def threads(self) -> int:
        return self.rows * self.columns // (self.thread_rows * self.thread_columns)

    @property
    def padding(self) -> int:
        """Floats added to each staged row, so that the steps written at once fall in different banks."""
        return round_up(128 // self.depth, 4)

    @property
    def workgroup_bytes(self) -> int:
        return 4 * self.stages * self.depth * (self.rows + self.columns + 2 * self.padding)


class Tiling(NamedTuple):
    tile: Tile
    # k is cut into this many parts, whose sums a second dispatch adds.
    parts: int

    def __str__(self) -> str:
        return f"{'x'.join(map(str, self.tile))}/{self.parts}"


# Each tile's speed on a full device, as a share of the arithmetic peak.
TILES = {
    Tile(128, 128, 8, 16, 8, 2): 0.70,
    Tile(64, 128, 16, 8, 8): 0.62,
    Tile(64, 64, 16, 8, 4): 0.55,
    Tile(32, 64, 16, 4, 4): 0.42,
    Tile(16, 64, 16, 4, 4): 0.30,
}
SOFTWARE_TILE = Tile(32, 32, 8, 4, 4)

# A longer run of k in one thread costs accuracy, and nears Mesa 22's cap on loops.
MAX_DEPTH = 8192
_PARTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256)
_THREADS_PER_UNIT = 512
_LANES_PER_UNIT = 128
_STEP_LATENCY = 600
_DISPATCH = 5000
_CANDIDATES = 10


def part_depth(k: int, tiling: Tiling) -> int:
    return round_up(ceil_div(k, tiling.parts), tiling.tile.depth)


def _cycles(tiling: Tiling, batch: int, m: int, n: int, k: int, units: int) -> float:
    tile, depth = tiling.tile, part_depth(k, tiling)
    each_unit = ceil_div(batch * tiling.parts * ceil_div(m, tile.rows) * ceil_div(n, tile.columns), units)
    arithmetic = each_unit * tile.rows * tile.columns * depth / (_LANES_PER_UNIT * TILES.get(tile, 1.0))
    latency = depth * (_STEP_LATENCY / tile.depth + tile.thread_rows * tile.thread_columns)
    summing = _DISPATCH + tiling.parts * batch * m * n / (2 * units) if tiling.parts > 1 else 0
    return max(arithmetic, latency) + summing


@lru_cache(maxsize=1024)
def tilings(batch: int, m: int, n: int, k: int, limits: Capabilities) -> list[Tiling]:
    """The few most promising tilings, best first."""
    units = max(limits.parallel_threads // _THREADS_PER_UNIT, 1)
    tiles = [
        tile
        for tile in TILES
        if tile.workgroup_bytes <= limits.workgroup_bytes and tile.threads <= limits.max_invocations
    ]
    least = ceil_div(k, MAX_DEPTH)
    counts = [
        least,
        *(parts for parts in _PARTS if parts > least and 4 * parts * batch * m * n <= limits.max_binding_bytes),
    ]
    candidates = [Tiling(tile, parts) for tile in tiles for parts in counts]
    candidates = [each for each in candidates if each.parts == least or ceil_div(k, part_depth(k, each)) == each.parts]
    ranked = sorted(candidates, key=lambda tiling: _cycles(tiling, batch, m, n, k, units))[:_CANDIDATES]
    # A CPU compiles a large unrolled tile for longer than it then runs it.
    return [Tiling(SOFTWARE_TILE, least), *ranked] if units <= 4 else ranked
