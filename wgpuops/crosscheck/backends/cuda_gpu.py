"""CUDA compiled by NVIDIA's NVRTC and run on an NVIDIA GPU, through CuPy."""

import ctypes
import dataclasses
import functools
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgpuops.crosscheck.backends.cuda_calls import (
    MAX_EVENTS,
    Binder,
    described_by,
    pointer_to,
    shared_bytes_of,
    spelt_for,
    translation_unit,
)
from wgpuops.crosscheck.backends.cuda_cpu import CudaOnCpu
from wgpuops.crosscheck.backends.cuda_memory import GpuMemory
from wgpuops.crosscheck.backends.cuda_source import SHIM
from wgpuops.crosscheck.backends.interface import (
    Backend,
    BackendUnavailable,
    Call,
    Extent,
    KernelFailure,
    Outcome,
    Program,
    ending_after,
)

# A GPU cannot be watched or made to run backwards, so calls up to this size are probed on the CPU.
_PROBED_THREADS = 1 << 16
_CPU_PATIENCE = 4
_FIRST_WITH_PCH = (12, 8)


class Compiled(NamedTuple):
    binary: bytes
    kernel: str
    variables: list[str]


def gpu_or_cpu(scratch: Path) -> Backend:
    try:
        return NvidiaGpu(scratch)
    except BackendUnavailable:
        return CudaOnCpu(scratch)


def compile_for(capability: int, scratch: Path, subject: str, text: str, variables: Sequence[str]) -> Compiled:
    """As nvcc would by default. CuPy's own `RawModule` would flush tiny floats to zero."""
    from cupy._core.core import assemble_cupy_compiler_options
    from cupy.cuda import nvrtc

    known = nvrtc.getSupportedArchs()
    # The driver finishes the job for a GPU that is newer than NVRTC.
    target = f"sm_{capability}" if capability in known else f"compute_{min(capability, max(known))}"
    options = assemble_cupy_compiler_options(("-std=c++20", f"-arch={target}", "-default-device", "-w", f"-I{SHIM}"))
    # The headers of cooperative groups take ten times as long as a kernel, so they are compiled once.
    if "SHIM_GROUPS" in text and nvrtc.getVersion() >= _FIRST_WITH_PCH:
        options += ("--pch", f"--pch-dir={scratch}")
    names = ["shim_kernel", *(f"&{name}" for name in variables)]
    program = nvrtc.createProgram(text, "kernel.cu", (), ())
    try:
        for name in names:
            nvrtc.addNameExpression(program, name)
        nvrtc.compileProgram(program, options)
        kernel, *symbols = (nvrtc.getLoweredName(program, name) for name in names)
        return Compiled(nvrtc.getCUBIN(program) if capability in known else nvrtc.getPTX(program), kernel, symbols)
    except nvrtc.NVRTCError as error:
        errors = [line for line in nvrtc.getProgramLog(program).splitlines() if "error" in line or "fatal" in line]
        raise KernelFailure(
            f"{subject} does not compile with NVRTC:\n" + "\n".join(errors[:5] or [str(error)])
        ) from None
    finally:
        nvrtc.destroyProgram(program)


class NvidiaGpu:
    def __init__(self, scratch: Path) -> None:
        try:
            from cupy import cuda

            gpu = cuda.runtime.getDeviceProperties(cuda.runtime.getDevice())
            version = ".".join(map(str, cuda.nvrtc.getVersion()))
        except (ImportError, RuntimeError) as error:
            raise BackendUnavailable(
                f"CUDA kernels on a GPU need an NVIDIA GPU and CuPy, such as pip's cupy-cuda13x[ctk]: {error}"
            ) from None
        self._cuda, self._cpu = cuda, CudaOnCpu(scratch)
        self.name = f"CUDA on {gpu['name'].decode()} (NVRTC {version})"
        self._compiled = functools.lru_cache(256)(
            functools.partial(compile_for, 10 * gpu["major"] + gpu["minor"], scratch)
        )

    def run(self, program: Program, call: Call) -> Outcome:
        if call.probe not in ("watch", "order", "memory") or np.prod(call.grid, dtype=float) > _PROBED_THREADS:
            return self._run(program, call)
        on_cpu = dataclasses.replace(call, patience=call.patience and _CPU_PATIENCE * call.patience)
        probed = self._cpu.run(program, on_cpu)
        if call.probe == "watch":
            return probed
        # Only what the probe changes on the CPU is its doing; the rest of the difference is rounding.
        plain, outcome = self._cpu.run(program, dataclasses.replace(on_cpu, probe=None)), self._run(program, call)
        for position, array in outcome.arrays.items():
            bits = np.dtype((np.void, array.itemsize))
            changed = probed.arrays[position].view(bits) != plain.arrays[position].view(bits)
            array[changed] = probed.arrays[position][changed]
        return outcome

    def _run(self, program: Program, call: Call) -> Outcome:
        code = self._cpu.sources.device_code(program, call.kernel, call.variables)
        binder, workgroup = Binder(call, code), call.workgroup or (1, 1, 1)
        text = translation_unit(code, spelt_for(call, code.tokens.words), call.variables, "gpu.h")
        compiled = self._compiled(program.name, text, call.variables)
        # Loading it afresh gives its variables their first values.
        module = self._cuda.Module()
        module.load(compiled.binary)
        events = np.zeros(4 * MAX_EVENTS + 4, np.int32)
        with GpuMemory(self._cuda) as memory:
            address = memory.lend(events.view(np.uint8))
            self._launch(module.get_function("shim_describe"), (1, 1, 1), (1, 1, 1), [pointer_to(address)])
        places = [module.get_global_var(symbol) for symbol in compiled.variables]
        with GpuMemory(self._cuda, places, filling=0 if call.probe == "surroundings" else 0xFF) as memory:
            values = binder.bind(described_by(events, code), memory)
            if all(call.grid):
                kernel = module.get_function(compiled.kernel)
                with ending_after(call.patience):
                    self._launch(kernel, call.groups(workgroup), workgroup, values, shared_bytes_of(call))
        return binder.outcome(self.name)

    def _launch(
        self, kernel: Any, blocks: Extent, threads: Extent, values: Sequence[NDArray[np.uint8]], shared_bytes: int = 0
    ) -> None:
        driver = self._cuda.driver
        slots = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        try:
            if shared_bytes:
                driver.funcSetAttribute(
                    kernel.ptr, driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes
                )
            driver.launchKernel(kernel.ptr, *blocks, *threads, shared_bytes, 0, ctypes.addressof(slots), 0)
        except driver.CUDADriverError as error:
            shape = f"{blocks} blocks of {threads} threads and {shared_bytes} bytes of dynamic shared memory"
            raise KernelFailure(f"the kernel crashed as it was launched, with {shape}: {error}") from None
        try:
            self._cuda.runtime.deviceSynchronize()
        except self._cuda.runtime.CUDARuntimeError as error:
            # After a fault, CUDA fails every call in this process.
            print(error, file=sys.stderr, flush=True)
            os._exit(1)
