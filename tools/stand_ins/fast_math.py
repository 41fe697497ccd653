"""Run the library's shaders as Metal would get them: naga's MSL, optimised by clang as if all floats were finite.

wgpu leaves Metal's fast math on. This shows what LLVM may then do, not what Apple's own compiler does.

example: python -m tools.stand_ins.fast_math clang-15 clang-19
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import wgpuops as wo
from tools.stand_ins import count_wrong
from wgpuops.crosscheck.backends.interface import Call, LocalMemory, Program
from wgpuops.crosscheck.backends.metal_cpu import MetalOnCpu
from wgpuops.runtime import Capabilities, Device, Launch, Storage
from wgpuops.selftest.cases import cases
from wgpuops.selftest.checking import check

CASES = (
    "log with special values", "maximum with special values", "sqrt with special values", "sin with special values",
    "softmax of 3", "softmax of 50001", "layer_norm of 768", "max with NaN", "max_pool2d dilated",
    "scaled_dot_product_attention with a mask", "conv2d by Winograd",
)  # fmt: skip
# Given to the compiler proper, so that the linker does not also make this process flush its denormals.
FLAGS = (
    "-O2",
    "-Xclang",
    "-ffast-math",
    "-ffp-contract=fast",
    "-fno-honor-nans",
    "-fno-honor-infinities",
    "-fconvergent-functions",
)
_PARAMETER = re.compile(r"^, (?:(device|constant|threadgroup) )?.*?(\w+)(?: \[\[user\(fake0\)\]\])?$", re.MULTILINE)


class MetalDevice(Device):
    """Keeps its arrays on a real device, and runs each launch on the host."""

    def __init__(self, adapter: Any, metal: MetalOnCpu) -> None:
        super().__init__(adapter, Capabilities(subgroup_size=32, parallel_threads=1024))
        self._metal = metal

    def must_watch(self, launch: Launch) -> bool:
        """Keeps compiled functions from going around `run`."""
        return True

    def prepare(self, launches: Iterable[Launch]) -> None:
        pass

    def run(self, launches: Iterable[Launch], storages: Sequence[Storage | None], results: Iterable[int] = ()) -> None:
        for launch in launches:
            bound = [storage for binding in launch.bindings if (storage := storages[binding.slot])]
            memory = {storage: self.read(storage, 0, storage.capacity) for storage in bound}
            ranges = [
                memory[each][at.offset : at.offset + at.size] for each, at in zip(bound, launch.bindings, strict=True)
            ]
            self._run_on_host(launch, ranges)
            for storage, contents in memory.items():
                self.open().stream.write(storage.buffer, contents)

    def _run_on_host(self, launch: Launch, ranges: list[Any]) -> None:
        program, parameters = as_metal(launch.shader.source)
        buffers = [*ranges, np.frombuffer(launch.packed, np.uint8).copy()]
        threads = int(re.findall(r"@workgroup_size\((\d+)\)", launch.shader.source)[0])
        arguments = [buffers[number] for number in parameters if number is not None]
        shared = [LocalMemory(Capabilities.workgroup_bytes) for number in parameters if number is None]
        grid = (launch.grid[0] * threads, *launch.grid[1:])
        outcome = self._metal.run(program, Call("main_", (*arguments, *shared), grid, (threads, 1, 1), {}))
        for position, contents in outcome.arrays.items():
            arguments[position][:] = contents


@cache
def as_metal(wgsl: str) -> tuple[Program, list[int | None]]:
    """The MSL, and for each of its resources the number of its binding, or None for workgroup memory."""
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "shader.wgsl"), Path(folder, "shader.metal")
        source.write_text(wgsl, "utf-8")
        subprocess.run(["naga", "--metal-version", "2.4", source, target], check=True)
        text = target.read_text("utf-8")
    bindings = {name: int(number) for number, name in re.findall(r"@binding\((\d+)\) var<.*?> (\w+)", wgsl)}
    found = _PARAMETER.findall(text[text.index("kernel void") :])
    # Unchecked shaders never read the table of sizes, so any buffer will do for it.
    parameters = [None if space == "threadgroup" else bindings.get(name, 0) for space, name in found if space]
    return Program.of("metal", text.replace(" [[user(fake0)]]", "")), parameters


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("compilers", nargs="+", metavar="clang")
    parser.add_argument("--only", default="", metavar="REGEX", help="other cases of the self-test, by name")
    args, wrong = parser.parse_args(), 0
    for clang in args.compilers:
        with tempfile.TemporaryDirectory() as scratch:
            metal = MetalOnCpu(Path(scratch), clang, FLAGS)
            with wo.use(MetalDevice(wo.current_device().adapter, metal)) as device:
                by_name = {case.name: case for case in cases(device.capabilities)}
                names = [name for name in by_name if re.search(args.only, name)] if args.only else CASES
                outcomes = (outcome for name in names for outcome in check(by_name[name]))
                wrong += count_wrong(f"MSL under {clang} -ffast-math", outcomes)
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
