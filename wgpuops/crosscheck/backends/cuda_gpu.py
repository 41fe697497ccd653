"""CUDA compiled by NVIDIA's NVRTC and run on an NVIDIA GPU, through CuPy."""

import ctypes
import dataclasses
import functools
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgpuops.crosscheck.backends.arguments import GUARD_BYTES, Buffers, Guarded
from wgpuops.crosscheck.backends.cuda_calls import (
    MAX_EVENTS,
    arguments_of,
    described_by,
    pointer_to,
    spelt_for,
    translation_unit,
)
from wgpuops.crosscheck.backends.cuda_cpu import CudaOnCpu
from wgpuops.crosscheck.backends.cuda_source import SHIM
from wgpuops.crosscheck.backends.interface import (
    Backend,
    BackendUnavailable,
    Call,
    Extent,
    KernelFailure,
    Outcome,
    Program,
)

# On each side of an array's guard zones, so that a stray read meets no other array.
_MARGIN_BYTES = 1 << 23
# A GPU cannot be watched or made to run backwards, so calls up to this size are probed on the CPU.
_PROBED_THREADS = 1 << 16


class Compiled(NamedTuple):
    binary: bytes
    kernel: str
    variables: list[str]


def gpu_or_cpu(scratch: Path) -> Backend:
    try:
        return NvidiaGpu(scratch)
    except BackendUnavailable:
        return CudaOnCpu(scratch)


def compile_for(capability: int, subject: str, text: str, variables: Sequence[str]) -> Compiled:
    """As nvcc would by default. CuPy's own `RawModule` would flush tiny floats to zero."""
    from cupy._core.core import assemble_cupy_compiler_options
    from cupy.cuda import nvrtc

    known = nvrtc.getSupportedArchs()
    # The driver finishes the job for a GPU that is newer than NVRTC.
    target = f"sm_{capability}" if capability in known else f"compute_{min(capability, max(known))}"
    options = assemble_cupy_compiler_options(("-std=c++20", f"-arch={target}", "-default-device", "-w", f"-I{SHIM}"))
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
        self._compiled = functools.lru_cache(256)(functools.partial(compile_for, 10 * gpu["major"] + gpu["minor"]))

    def run(self, program: Program, call: Call) -> Outcome:
        if call.probe not in ("watch", "order", "memory") or np.prod(call.grid, dtype=float) > _PROBED_THREADS:
            return self._run(program, call)
        probed = self._cpu.run(program, call)
        if call.probe == "watch":
            return probed
        # Only what the probe changes on the CPU is its doing; the rest of the difference is rounding.
        plain, outcome = self._cpu.run(program, dataclasses.replace(call, probe=None)), self._run(program, call)
        for position, array in outcome.arrays.items():
            bits = np.dtype((np.void, array.itemsize))
            changed = probed.arrays[position].view(bits) != plain.arrays[position].view(bits)
            array[changed] = probed.arrays[position][changed]
        return outcome

    def _run(self, program: Program, call: Call) -> Outcome:
        code, buffers = self._cpu.sources.device_code(program, call.kernel, call.variables), Buffers(call)
        text = translation_unit(code, spelt_for(call, code.tokens.words), call.variables, "gpu.h")
        compiled, workgroup = self._compiled(program.name, text, call.variables), call.workgroup or (1, 1, 1)
        # Loading it afresh gives its variables their first values.
        module = self._cuda.Module()
        module.load(compiled.binary)
        events = np.zeros(4 * MAX_EVENTS + 4, np.int32)
        with self._lent([events.view(np.uint8)], margin=0) as (address,):
            self._launch(module.get_function("shim_describe"), (1, 1, 1), (1, 1, 1), [pointer_to(address)])
        arguments = arguments_of(call, code, described_by(events, code), buffers)
        arrays = list(dict.fromkeys(each for each in arguments.parameters if isinstance(each, Guarded)))
        places = [module.get_global_var(symbol) for symbol in compiled.variables]
        for place, variable in zip(places, arguments.variables, strict=True):
            self._upload(place, variable.contents)
        filling = 0 if call.probe == "surroundings" else 0xFF
        with self._lent([each.block for each in arrays], _MARGIN_BYTES, filling) as addresses:
            values = [
                pointer_to(addresses[arrays.index(each)] + GUARD_BYTES) if isinstance(each, Guarded) else each
                for each in arguments.parameters
            ]
            if all(call.grid):
                kernel = module.get_function(compiled.kernel)
                self._launch(kernel, call.groups(workgroup), workgroup, values, arguments.shared_bytes)
        for place, variable in zip(places, arguments.variables, strict=True):
            self._download(variable.contents, place)
            variable.give_back()
        return dataclasses.replace(buffers.outcome(self.name), uses_double=code.uses_double, is_apart=True)

    @contextmanager
    def _lent(self, blocks: Sequence[NDArray[np.uint8]], margin: int, filling: int = 0) -> Iterator[list[int]]:
        """Gives the blocks' addresses on the GPU, and copies them back afterwards."""
        starts = np.cumsum([margin, *(-(-block.size // 256) * 256 + 2 * margin for block in blocks)]).tolist()
        memory = self._cuda.alloc(starts[-1])
        self._cuda.runtime.memset(memory.ptr, filling, starts[-1])
        addresses = [memory.ptr + start for start in starts[:-1]]
        for address, block in zip(addresses, blocks, strict=True):
            self._upload(address, block)
        yield addresses
        for address, block in zip(addresses, blocks, strict=True):
            self._download(block, address)

    def _upload(self, address: int, data: NDArray[np.uint8]) -> None:
        self._cuda.runtime.memcpy(address, data.ctypes.data, data.size, self._cuda.runtime.memcpyHostToDevice)

    def _download(self, data: NDArray[np.uint8], address: int) -> None:
        self._cuda.runtime.memcpy(data.ctypes.data, address, data.size, self._cuda.runtime.memcpyDeviceToHost)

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
