"""The choice of GEMM tile, on devices that the tests cannot run on."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wgpuops.ops.lowering.tiles import TABLES, Use, part_depth, registers, tilings, workgroup_bytes
from wgpuops.runtime import Capabilities
from wgpuops.sizes import ceil_div, round_up

WIDE_WORKGROUPS = replace(Capabilities(), workgroup_bytes=32 << 10, max_invocations=1024)
LARGE = replace(WIDE_WORKGROUPS, registers=255, heavy_invocations=1024, slow_to_clear=False)
devices = st.builds(
    lambda limits, threads: replace(limits, parallel_threads=threads),
    st.sampled_from([Capabilities(), replace(WIDE_WORKGROUPS, registers=128), replace(LARGE, registers=64), LARGE]),
    st.sampled_from([16_384, 32_768, 65_536]),
)
sizes = st.integers(3, 20_000)


@pytest.mark.parametrize("arithmetic", TABLES, ids=str)
@given(devices, st.sampled_from(Use), st.integers(1, 40), sizes, sizes, sizes)
def test_every_candidate_fits_the_device_and_has_no_empty_part(arithmetic, limits, use, batch, m, n, k):
    lightest = min(registers(tile, limits, arithmetic) for tile in TABLES[arithmetic])
    for tiling in tilings(batch, m, n, k, limits, use, arithmetic):
        assert workgroup_bytes(tiling.tile, arithmetic) <= limits.workgroup_bytes
        assert tiling.tile.threads <= limits.library_invocations
        assert registers(tiling.tile, limits, arithmetic) <= max(limits.registers, lightest)
        assert ceil_div(k, part_depth(k, tiling)) == tiling.parts


@given(devices, st.sampled_from(Use), *[st.integers(256, 4096)] * 3)
def test_the_default_wastes_little_and_leaves_little_idle(limits, use, m, n, k):
    tile, parts = tilings(1, m, n, k, limits, use)[0]
    covered = round_up(m, tile.rows) * round_up(n, tile.columns)
    assert covered <= 1.6 * m * n
    assert covered // (tile.rows * tile.columns) * parts * tile.threads >= limits.parallel_threads // 16
