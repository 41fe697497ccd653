"""The backend for NVIDIA GPUs, against a stand-in for the part of CuPy that it uses, whose memory is the host's."""

import ctypes
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from support.original_backends import require_backend
from wgpuops.crosscheck.backends import BackendUnavailable, KernelFailure, Program, cuda_gpu
from wgpuops.crosscheck.backends.cpu_scheduler import Arena
from wgpuops.crosscheck.backends.cuda_cpu import CudaOnCpu
from wgpuops.crosscheck.backends.interface import Call

SOURCE = """
struct Step { char by; float2 scale; };
__device__ float total;
__global__ void k(float* y, const float* x, Step step, int at) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = x[i + at] * step.scale.y + step.by;
    atomicAdd(&total, 1.0f);
}
__global__ void racy(float* y) { y[0] = threadIdx.x; y[1] = 5; }
"""


class Refused(RuntimeError):
    pass


@pytest.fixture(scope="module")
def backend(tmp_path_factory):
    require_backend("cuda")
    scheduler = CudaOnCpu(tmp_path_factory.mktemp("stand_in"))._scheduler

    def compile_for(capability, scratch, subject, text, variables):
        exports = "void shim_run(void** slots) { shim::call(shim_kernel, slots); }"
        exports += "".join(f"SHIM_ENTRY void* at_{name} = &{name};" for name in variables)
        text = f'{text.replace("gpu.h", "cpu.h")} extern "C" {{ SHIM_ENTRY {exports} }}'
        return cuda_gpu.Compiled(scheduler.library(subject, text, ()), "shim_run", [f"at_{name}" for name in variables])

    class Module:
        def load(self, binary):
            self.code = ctypes.CDLL(str(binary))

        def get_function(self, name):
            return SimpleNamespace(ptr=self.code[name])

        def get_global_var(self, name):
            return ctypes.c_void_p.in_dll(self.code, name).value

    def launch(function, gx, gy, gz, x, y, z, shared_bytes, stream, slots, extra):
        if x * y * z > 1024:
            raise Refused("CUDA_ERROR_INVALID_VALUE")
        slots = ctypes.cast(slots, ctypes.POINTER(ctypes.c_void_p))
        if function.__name__ == "shim_describe":
            return function(ctypes.c_void_p.from_address(slots[0]))
        call = Call("", (), (gx * x, gy * y, gz * z), (x, y, z), {})
        return scheduler.dispatch(function, [slots[0]] if gx == 1 else slots[:4], Arena(), call)

    def alloc(size):
        block = np.empty(size, np.uint8)
        return SimpleNamespace(ptr=block.ctypes.data, block=block)

    runtime = SimpleNamespace(
        getDevice=lambda: 0,
        getDeviceProperties=lambda device: {"name": b"a stand-in", "major": 9, "minor": 0},
        memset=ctypes.memset,
        memcpy=lambda to, start, size, kind: ctypes.memmove(to, start, size),
        memcpyHostToDevice=1,
        memcpyDeviceToHost=2,
        deviceSynchronize=lambda: None,
    )
    cuda = SimpleNamespace(
        runtime=runtime,
        driver=SimpleNamespace(launchKernel=launch, CUDADriverError=Refused),
        nvrtc=SimpleNamespace(getVersion=lambda: (13, 0)),
        Module=Module,
        alloc=alloc,
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda))
        patch.setattr(cuda_gpu, "compile_for", compile_for)
        return cuda_gpu.NvidiaGpu(tmp_path_factory.mktemp("backend"))


def run_k(backend, count, at=0, workgroup=2, probe=None):
    arguments = np.zeros(count, np.float32), np.float32([1, 2, 3, 4]), {"by": 1, "scale": (0, 10)}, at, np.float32([3])
    call = Call("k", arguments, (4, 1, 1), (workgroup, 1, 1), {}, probe=probe, variables=("total",))
    return backend.run(Program.of("cuda", SOURCE), call)


def test_arguments_and_variables_go_there_and_back(backend):
    outcome = run_k(backend, 4)
    assert outcome.backend == "CUDA on a stand-in (NVRTC 13.0)" and not outcome.stray_writes
    assert outcome.arrays[0].tolist() == [11, 21, 31, 41] and outcome.arrays[4] == 7


def test_strays_show(backend):
    assert "past the end of y" in run_k(backend, 3).stray_writes[0]
    assert np.isnan(run_k(backend, 4, at=100_000).arrays[0]).all()
    assert run_k(backend, 4, at=100_000, probe="surroundings").arrays[0].tolist() == [1] * 4


def test_a_launch_that_is_refused_says_its_shape(backend):
    with pytest.raises(KernelFailure, match=r"\(2048, 1, 1\) threads.*INVALID_VALUE"):
        run_k(backend, 4, workgroup=2048)


def test_races_are_probed_on_the_cpu(backend):
    def run(probe):
        return backend.run(
            Program.of("cuda", SOURCE), Call("racy", (np.float32([9, 9]),), *[(4, 1, 1)] * 2, {}, 1, probe)
        )

    assert run(None).arrays[0].tolist() == [3, 5] and run("order").arrays[0].tolist() == [0, 5]
    assert "has a race" in run("watch").finding


def test_without_cupy_the_cpu_is_used(tmp_path, monkeypatch):
    require_backend("cuda")
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert "on the CPU" in cuda_gpu.gpu_or_cpu(tmp_path).name
    with pytest.raises(BackendUnavailable, match="NVIDIA GPU and CuPy"):
        cuda_gpu.NvidiaGpu(tmp_path)
