"""OpenGL is loaded only where it is needed. Each case is a new process, since wgpu picks its backends once."""

import os
import subprocess
import sys

import pytest

import wgpuops as wo

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux leaves OpenGL unloaded")
NO_VULKAN = dict.fromkeys(["VK_DRIVER_FILES", "VK_ICD_FILENAMES"], os.devnull)


def backends(gpu_files=(), then="", **variables):
    code = f"""
import wgpuops as wo
from wgpuops.runtime import adapters
adapters._GPU_FILES = {gpu_files}
print(*{{device.backend for device in wo.devices()}})
{then}
"""
    environment = {**os.environ, "WGPUOPS_DEVICE": "0", **variables}
    return set(subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).split())


@pytest.fixture(scope="module")
def every_backend():
    found = backends(WGPUOPS_DEVICE="opengl")
    if found != {"Vulkan", "OpenGL"}:
        pytest.skip(f"this needs drivers for both Vulkan and OpenGL, and found {found}")
    return found


def test_vulkan_alone_is_loaded_and_llvm_stays_private(every_backend):
    """A global LLVM crashes a later import of Triton, which has its own."""
    check = "import ctypes; wo.ones(1).item(); assert not hasattr(ctypes.CDLL(None), 'LLVMContextCreate')"
    assert backends(then=check) == {"Vulkan"}


def test_opengl_stands_in_for_a_missing_vulkan_driver(every_backend):
    # NVIDIA's OpenGL is listed but may refuse to open, so only Mesa's software driver is made to compute.
    check = "assert wo.devices()[0].kind != 'software' or (wo.ones(1) + 1).item() == 2"
    assert backends(then=check, **NO_VULKAN) == {"OpenGL"}


def test_opengl_is_tried_for_a_gpu_that_vulkan_does_not_reach(every_backend):
    reached = any(device.backend == "Vulkan" and device.kind != "software" for device in wo.devices())
    assert backends(gpu_files=(os.devnull,)) == ({"Vulkan"} if reached else every_backend)


def test_opengl_refuses_a_layout_that_it_would_misread(every_backend):
    check = """
kernel = wo.kernel('''
    struct Pair { first: f32, @align(16) second: f32 }
    @group(0) @binding(0) var<storage, read_write> pairs: array<Pair>;
    @compute @workgroup_size(1) fn main() { pairs[0].second = 1.0; }''')
try:
    kernel(wo.zeros(8), grid=1)
except wo.DeviceError as error:
    print("refused" if "@align" in str(error) or "could not be opened" in str(error) else error)
"""
    assert backends(then=check, **NO_VULKAN) == {"OpenGL", "refused"}


def test_opengl_runs_a_translated_kernel_that_takes_a_struct(every_backend):
    check = """
source = "typedef struct { float gain; } S; kernel void k(S s, float add, global float* x) { x[0] = s.gain + add; }"
kernel = wo.translate(source=source, language="opencl")["k"]
assert "@align" in kernel.wgsl
if wo.devices()[0].kind == "software":
    x = wo.zeros(1)
    kernel({"gain": 2.0}, 3.0, x, grid=1)
    assert x.item() == 5
"""
    assert backends(then=check, **NO_VULKAN) == {"OpenGL"}
