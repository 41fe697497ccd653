"""Finding adapters, opening them, and learning what they can do."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from wgpuops.runtime.capabilities import Capabilities
from wgpuops.runtime.commands import Command
from wgpuops.runtime.errors import DeviceError
from wgpuops.runtime.families import family_of
from wgpuops.runtime.launch import Shader

_KINDS = {"DiscreteGPU": "discrete", "IntegratedGPU": "integrated", "CPU": "software"}
_KIND_ORDER = ["discrete", "integrated", "other", "software"]
# On a Mac, Vulkan is a layer over Metal. wgpu-py compiles for Direct3D 12 with FXC, which has no float16 or subgroups.
_BACKEND_ORDER = ["Metal", "Vulkan", "D3D12"]
_PARALLEL_THREADS = {"discrete": 65_536, "integrated": 16_384, "other": 32_768, "software": 1024}
# Where Linux, and Linux under Windows, show that a GPU can render.
_GPU_FILES = ("/dev/dri/renderD128", "/dev/dxg")
# Metal's 31 buffer slots also hold the uniform and wgpu's own table of sizes.
_MOST_STORAGE_BUFFERS = 29
_PROBED_TRIPS = 70_000
_PROBE_THREADS = 128

_PROBE = """
@group(0) @binding(0) var<storage, read_write> found: array<array<vec4<u32>, 2>>;

@compute @workgroup_size(128)
fn main(@builtin(local_invocation_index) thread: u32, SUBGROUP_INPUTS) {
    let zero = found[thread][0].x;
    let seven = zero + 7u;
    let remainder = -i32(seven) % i32(zero + 768u);
    var count = 33u;
    let shifted = vec2(seven << count, seven << (count + zero));
    let wrong = vec3(remainder != -7, seven / zero != 7u, any(shifted != vec2(14u)));
    found[thread][1] = vec4(vec3<u32>(wrong), 0u);
    var trips = 0u;
    var noise = thread;
    // The noise keeps the compiler from working the loop out.
    for (; trips < TRIPS + zero; trips++) { noise = noise * noise + trips; }
    found[thread][0] = vec4(trips, noise, SUBGROUP_FACTS);
}
"""

_INSTALL_HINTS = {
    "linux": "Install your GPU's Vulkan driver or, to run on the CPU, Mesa's: `apt install mesa-vulkan-drivers`"
    " (Debian, Ubuntu), `dnf install mesa-vulkan-drivers` (Fedora) or conda-forge's `mesa-lavapipe`.",
    "darwin": "wgpuops needs a Mac with Metal.",
    "win32": "Install your GPU's current driver, with Vulkan or Direct3D 12.",
}


def kind_of(adapter: Any) -> str:
    return _KINDS.get(adapter.info["adapter_type"], "other")


def no_adapter() -> DeviceError:
    return DeviceError(f"no GPU driver was found. {_INSTALL_HINTS.get(sys.platform, _INSTALL_HINTS['linux'])}")


def find_adapters() -> list[Any]:
    """Every adapter, the one likely to be fastest first."""
    import wgpu

    def rank(adapter: Any) -> tuple[bool, bool, int, int]:
        kind, backend = kind_of(adapter), adapter.info["backend_type"]
        native = backend in _BACKEND_ORDER
        return kind == "software", not native, _KIND_ORDER.index(kind), _BACKEND_ORDER.index(backend) if native else 0

    with _runtime_folder():
        return sorted(_vulkan_if_enough() or wgpu.gpu.enumerate_adapters_sync(), key=rank)


def _vulkan_if_enough() -> list[Any]:
    """Vulkan's adapters, with OpenGL left unloaded; none if OpenGL is asked for or may reach a GPU that they do not.

    Mesa's OpenGL makes its LLVM's symbols global, which crashes a later import of Triton, as by timm or torchvision.
    """
    import wgpu

    from wgpuops.runtime import native

    wanted = os.environ.get("WGPUOPS_DEVICE", "") + os.environ.get("WGPU_BACKEND_TYPE", "")
    if sys.platform != "linux" or "opengl" in wanted.lower() or not native.start_with_vulkan_only():
        return []
    found: list[Any] = wgpu.gpu.enumerate_adapters_sync()
    has_gpu = any(map(os.path.exists, _GPU_FILES))
    if any(kind_of(adapter) != "software" or not has_gpu for adapter in found):
        return found
    native.start_again()
    return []


@contextmanager
def _runtime_folder() -> Iterator[None]:
    """Without XDG_RUNTIME_DIR, as in most containers, Mesa prints errors about Wayland that do not concern compute."""
    if sys.platform != "linux" or "XDG_RUNTIME_DIR" in os.environ:
        yield
        return
    with tempfile.TemporaryDirectory() as os.environ["XDG_RUNTIME_DIR"]:
        try:
            yield
        finally:
            del os.environ["XDG_RUNTIME_DIR"]


def open_adapter(adapter: Any, limited_to: Capabilities | None) -> Any:
    """A wgpu device with all that the adapter offers, or one that refuses whatever passes the given limits."""
    features, limits = {"timestamp-query", "shader-f16", "subgroup"}, {}
    if limited_to is not None:
        if not limited_to.f16:
            features.remove("shader-f16")
        if limited_to.subgroup_size == 1:
            features.remove("subgroup")
        most = min(limited_to.max_invocations, adapter.limits["max-compute-invocations-per-workgroup"])
        limits = {"max-compute-invocations-per-workgroup": most}
    try:
        return adapter.request_device_sync(
            label="wgpuops", required_features=sorted(features & adapter.features), required_limits=limits
        )
    except RuntimeError as error:
        raise DeviceError(f"{adapter.info['device']} could not be opened: {' '.join(str(error).split())}") from None


def measure_capabilities(device: Any) -> Capabilities:
    limits, kind = device.limits, kind_of(device.adapter)
    if limits["max-compute-invocations-per-workgroup"] < Capabilities.max_invocations:
        raise DeviceError(f"{device.adapter.info['device']} does not meet WebGPU's minimum limits for compute shaders")
    subgroup_size, loops_are_cut, wrong_operators = _probe(device, _PROBED_TRIPS if kind == "software" else 0)
    family = family_of(device.adapter.info)
    through_metal = sys.platform == "darwin" and kind != "software"
    return Capabilities(
        max_binding_bytes=limits["max-storage-buffer-binding-size"] // 256 * 256,
        # Shaders index bytes with 32 bits.
        max_buffer_bytes=min(limits["max-buffer-size"], 1 << 32) // 256 * 256,
        binding_alignment=max(limits["min-storage-buffer-offset-alignment"], 16),
        max_storage_buffers=min(limits["max-storage-buffers-per-shader-stage"], _MOST_STORAGE_BUFFERS),
        max_invocations=limits["max-compute-invocations-per-workgroup"],
        workgroup_bytes=limits["max-compute-workgroup-storage-size"],
        f16="shader-f16" in device.features,
        subgroup_size=subgroup_size,
        max_loop_trips=Capabilities.max_loop_trips if loops_are_cut else 1 << 30,
        parallel_threads=_PARALLEL_THREADS[kind],
        max_work=_max_work(kind),
        fixed_subgroups=family.fixed_subgroups and subgroup_size > 1,
        registers=family.registers,
        heavy_invocations=Capabilities.heavy_invocations if through_metal else family.heavy_invocations,
        drops_dispatches=through_metal,
        slow_to_clear=device.adapter.info["backend_type"] != "Vulkan",
        wrong_operators=wrong_operators,
        byte_products=family.byte_products and device.adapter.info["backend_type"] == "Vulkan" and not through_metal,
    )


def _max_work(kind: str) -> int:
    """Windows resets a GPU after 2 s in one submission. Its figures take that long at 9 and 34 GFLOPS."""
    on_windows = Capabilities.max_work * (4 if kind == "discrete" else 1)
    return on_windows if sys.platform == "win32" else 4 * on_windows


def portable_capabilities(adapter: Any) -> Capabilities:
    """WebGPU's default limits, on a device that is still as wide as it was."""
    return replace(Capabilities(), parallel_threads=_PARALLEL_THREADS[kind_of(adapter)])


def _probe(device: Any, trips: int) -> tuple[int, bool, str]:
    """A subgroup size, whether long loops are cut short, and the wrong operators, none of which the adapter reports.

    The size is 1 unless subgroups are runs of consecutive threads, as many as the built-in value says.
    """
    subgroups = "subgroup" in device.features
    inputs = "@builtin(subgroup_invocation_id) lane: u32, @builtin(subgroup_size) size: u32"
    source = _PROBE.replace("TRIPS", f"{trips}u").replace("SUBGROUP_INPUTS", inputs if subgroups else "")
    source = source.replace(
        "SUBGROUP_FACTS", "select(1u, size, subgroupAdd(1u) == size), lane" if subgroups else "1u, 0u"
    )
    from wgpuops.runtime import native

    gpu = native.Gpu(device)
    nbytes = 32 * _PROBE_THREADS
    found, staging = gpu.buffer(nbytes, native.ARRAY_USAGE), native.Staging(gpu, nbytes)
    group_layout, layout = gpu.layout([True], uniform=False)
    pipeline = gpu.pipeline(Shader("probe", source), layout, checks=True)
    command = Command(pipeline, gpu.bind_group(group_layout, [(found, 0, nbytes)]), 1, 1, 1, 0, ())
    staging.request(gpu.submit(gpu.encode([command], [(found, 0, staging.buffer, 0, nbytes)]), []))
    rows = np.empty((_PROBE_THREADS, 8), np.uint32)
    staging.read_into(rows, 0)
    made, _, sizes, lanes, *wrong, _ = rows.T
    size = max(1, int(sizes.min()))
    if not np.array_equal(lanes, np.arange(_PROBE_THREADS) % size):
        size = 1
    return size, bool(made.min() < trips), "".join(compress("%/<", map(np.any, wrong)))
