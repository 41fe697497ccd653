"""Compile the library's shaders with AMD's compiler, and check their registers, spills and compile times.

Its register counts also stand in for those of Apple's and Intel's compilers, which do not run here.

examples:
  python -m tools.stand_ins.radv
  python -m tools.stand_ins.radv --tiles    the registers of every GEMM tile, for lowering/tiles.py
"""

import argparse
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np

import wgpuops as wo
from tools.stand_ins.amd_compiler import AmdCompiler, Compiled
from wgpuops.graph import plan, trace
from wgpuops.ops.lowering.arithmetics import BYTES, FLOATS, HALVES, Arithmetic
from wgpuops.ops.lowering.templates import specialised
from wgpuops.ops.lowering.tiles import TABLES, Tiling
from wgpuops.runtime import Capabilities, Launch, adapters
from wgpuops.selftest.cases import Data, cases
from wgpuops.web import plan_files

MOST_SECONDS = 2.0
# What each allows, from docs/devices.md and not from the code under test: registers for a thread, by workgroup size.
APPLE_REGISTERS = {384: 128, 512: 104, 1024: 52}
REGISTERS = {"export": 104, "roomy-export": 128, "Apple": 128, "Intel": 104, "AMD": 128}
# The build that every browser can run, and the one for AMD's and Apple's GPUs, which Firefox never takes.
EXPORTS = {"export": plan_files.LIMITS, "roomy-export": replace(plan_files.LIMITS, **plan_files.ROOMY)}
ADAPTERS = {
    "Apple": ("darwin", "Metal", "Apple M1", 0, "IntegratedGPU"),
    "Intel": ("linux", "Vulkan", "Intel(R) Iris(R) Xe Graphics", 0x8086, "IntegratedGPU"),
    "AMD": ("linux", "Vulkan", "AMD Radeon RX 6800", 0x1002, "DiscreteGPU"),
}
LIMITS = {
    "max-storage-buffer-binding-size": 1 << 30,
    "max-buffer-size": 1 << 30,
    "min-storage-buffer-offset-alignment": 32,
    "max-storage-buffers-per-shader-stage": 31,
    "max-compute-invocations-per-workgroup": 1024,
    "max-compute-workgroup-storage-size": 32 << 10,
}
Call = tuple[str, Callable[..., Any], tuple[Data, ...]]
# A tile takes most registers with one of these ways of loading.
PRODUCTS: list[Call] = [
    ("matmul 4096^3", wo.matmul, (Data((4096, 4096)),) * 2),
    ("linear 1024^3", wo.linear, (Data((1024, 1024)),) * 2),
    ("matmul 1001^3", wo.matmul, (Data((1001, 1001)),) * 2),
    ("conv 3x3/2", partial(wo.conv2d, stride=2, padding=1), (Data((8, 64, 56, 56)), Data((128, 64, 3, 3)))),
    ("conv from RGB", partial(wo.conv2d, stride=2, padding=3), (Data((8, 3, 224, 224)), Data((64, 3, 7, 7)))),
]
_QUANTIZED = wo.Quantized(np.zeros((1024, 1024), np.int8), np.ones((1024, 32)), np.ones((1024, 32)), bits=4)
BY_ARITHMETIC: dict[Arithmetic, list[Call]] = {
    FLOATS: PRODUCTS,
    HALVES: [
        (f"{name} in halves", function, tuple(Data(x.shape, "float16") for x in inputs))
        for name, function, inputs in PRODUCTS
    ],
    BYTES: [("int4 linear in bytes", partial(wo.linear, weight=_QUANTIZED), (Data((1024, 1024)),))],
}


def capabilities_of(platform: str, backend: str, name: str, vendor_id: int, kind: str) -> Capabilities:
    info = {"backend_type": backend, "device": name, "vendor_id": vendor_id, "adapter_type": kind}
    device = SimpleNamespace(limits=LIMITS, features={"subgroup"}, adapter=SimpleNamespace(info=info))
    with mock.patch.object(adapters, "_probe", return_value=(32, False, "")), mock.patch("sys.platform", platform):
        return adapters.measure_capabilities(device)


def launches_of(call: Call, limits: Capabilities) -> list[Launch]:
    _, function, inputs = call
    graph = trace(lambda *arrays: function(*arrays), *(np.broadcast_to(np.zeros((), x.dtype), x.shape) for x in inputs))
    return list(plan(graph, limits).launches)


def faults(family: str, launch: Launch, compiled: Compiled) -> Iterator[str]:
    threads = int(re.findall(r"@workgroup_size\((\d+)\)", launch.shader.source)[0])
    if compiled.spilled:
        yield f"spills {compiled.spilled} registers"
    if family == "Apple" and threads > min(APPLE_REGISTERS):
        allowed = next(count for most, count in APPLE_REGISTERS.items() if threads <= most)
        if compiled.registers > allowed:
            yield f"would be dropped: {threads} threads may have {allowed} registers, and need {compiled.registers}"
    if compiled.registers > REGISTERS[family]:
        yield f"needs {compiled.registers} registers, over {REGISTERS[family]}"
    if family in EXPORTS and compiled.seconds > MOST_SECONDS:
        yield f"takes {compiled.seconds:.1f} s to compile"


def check(family: str, compile_shader: Callable[..., Compiled]) -> int:
    limits = EXPORTS.get(family) or capabilities_of(*ADAPTERS[family])
    exact, fast = [*PRODUCTS], BY_ARITHMETIC[HALVES] + BY_ARITHMETIC[BYTES]
    for case in cases(limits):
        (fast if case.fast else exact).append((case.name, case.run, case.inputs))
    planned = [(call, limits) for call in exact]
    # The build that every browser can run has no packed arithmetic.
    planned += [(call, replace(limits, fast=True, f16=True)) for call in fast if family != "export"]
    results, wrong = {}, 0
    for call, own_limits in planned:
        for launch in map(specialised, launches_of(call, own_limits)):
            if launch.shader not in results:
                compiled = results[launch.shader] = compile_shader(launch.shader.source, zeroed=family == "export")
                for fault in faults(family, launch, compiled):
                    wrong += 1
                    print(f"  {call[0]}: {launch.shader.label} {fault}", flush=True)
    registers, spilled, seconds = map(max, zip(*results.values(), strict=True))
    print(f"{family}: {len(results)} shaders; at most {registers} registers, {spilled} spilled, {seconds:.2f} s")
    return wrong


def print_tiles(compile_shader: Callable[..., Compiled]) -> None:
    for arithmetic, table in TABLES.items():
        is_packed = arithmetic is not FLOATS
        limits = Capabilities(slow_to_clear=False, fast=is_packed, f16=is_packed, byte_products=is_packed)
        for tile in table:
            with mock.patch("wgpuops.ops.lowering.gemm.tilings", return_value=[Tiling(tile, 1)]):
                launches = [
                    specialised(launch)
                    for call in BY_ARITHMETIC[arithmetic]
                    for launch in launches_of(call, limits)
                    if launch.shader.label == arithmetic.label
                ]
            counts = [compile_shader(launch.shader.source, zeroed=False).registers for launch in launches]
            print(arithmetic, tuple(tile), max(counts), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("families", nargs="*", default=list(REGISTERS), help=f"any of {', '.join(REGISTERS)}")
    parser.add_argument("--chip", default="navi21", help="a value for RADV_FORCE_FAMILY")
    parser.add_argument("--tiles", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        compile_shader = cache(AmdCompiler(args.chip, Path(scratch)).compile)
        if args.tiles:
            print_tiles(compile_shader)
            return 0
        return int(sum(check(family, compile_shader) for family in args.families) > 0)


if __name__ == "__main__":
    sys.exit(main())
