"""Run the kernels that use subgroups at widths of 4, 8 and 16: promised that width, and expecting another.

The second is what a driver that picks a width for each shader does. This needs a lavapipe that can vary its width.

example: python -m tools.stand_ins.subgroups PREFIX/share/vulkan/icd.d/lvp_icd.x86_64.json
"""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import wgpuops as wo
from tools.stand_ins import count_wrong
from wgpuops.runtime.selection import reopen
from wgpuops.selftest.cases import ATTENTION, cases
from wgpuops.selftest.checking import check

# Each real width, and what the library expects when it is not promised one.
WIDTHS = {4: 8, 8: 32, 16: 4}
CASES = (
    "softmax of 1000", "layer_norm of 768", "sum of rows", "argmax of rows", "cumsum of rows",
    "cumsum of integer columns", "int4 linear 1x256x64", "a normed and gated row", f"{ATTENTION} with a mask",
    f"{ATTENTION} of one query",
)  # fmt: skip


def wrong_at(width: int, driver: Path) -> int:
    # Mesa's cache ignores the width.
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(
            VK_DRIVER_FILES=str(driver), LP_NATIVE_VECTOR_WIDTH=str(32 * width), MESA_SHADER_CACHE_DIR=cache
        )
        device = wo.use("software vulkan").device
        if device.capabilities.subgroup_size != width:
            raise wo.DeviceError(f"{device.driver} has subgroups of {device.capabilities.subgroup_size}, not {width}")
        chosen = [case for case in cases(device.capabilities) if case.name.startswith(CASES)]
        if missing := [name for name in CASES if not any(case.name.startswith(name) for case in chosen)]:
            raise LookupError(f"the self-test has no cases named {missing}")
        unsure = reopen(device, subgroup_size=WIDTHS[width], fixed_subgroups=False)
        wrong = 0
        for belief, each in (("as promised", device), (f"expecting {WIDTHS[width]}", unsure)):
            with wo.use(each):
                outcomes = (outcome for case in chosen for outcome in check(case))
                wrong += count_wrong(f"{device.driver}, width {width}, {belief}", outcomes)
        return wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("driver", type=Path, help="the .json file of Mesa 26's lavapipe")
    driver = parser.parse_args().driver.resolve(strict=True)
    # A process reads the width once.
    with ProcessPoolExecutor(mp_context=get_context("spawn"), max_tasks_per_child=1) as pool:
        return int(sum(pool.map(wrong_at, WIDTHS, [driver] * len(WIDTHS))) > 0)


if __name__ == "__main__":
    sys.exit(main())
