"""What a device can do, as plain data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Capabilities:
    """What kernel choice may know about a device. The defaults are what every WebGPU browser offers."""

    max_binding_bytes: int = 128 << 20
    max_buffer_bytes: int = 256 << 20
    binding_alignment: int = 256
    max_storage_buffers: int = 8
    max_invocations: int = 256
    workgroup_bytes: int = 16 << 10
    f16: bool = False
    # Runs of this many consecutive threads are sure to share a subgroup; 1 without the feature.
    subgroup_size: int = 1
    # Loop iterations that one invocation may make in all; Mesa 22 silently stops after 65,535.
    max_loop_trips: int = 65_000
    # Roughly how many threads it takes to keep the device busy.
    parallel_threads: int = 32_768
    # Arithmetic operations that one submission may hold without risking a driver's watchdog.
    max_work: int = 1 << 36
