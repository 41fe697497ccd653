"""Devices, memory, pipelines and submission: the only code that imports wgpu, which it does on first use."""

from wgpuops.runtime.capabilities import Capabilities
from wgpuops.runtime.device import Device
from wgpuops.runtime.errors import DeviceError, DeviceLostError, OutOfMemoryError, OutOfRangeError, ShaderError
from wgpuops.runtime.launch import MAX_GRID, Binding, Launch, Shader
from wgpuops.runtime.memory import Storage
from wgpuops.runtime.selection import current_device, devices, find_device, on_device, use

__all__ = [
    "MAX_GRID",
    "Binding",
    "Capabilities",
    "Device",
    "DeviceError",
    "DeviceLostError",
    "Launch",
    "OutOfMemoryError",
    "OutOfRangeError",
    "Shader",
    "ShaderError",
    "Storage",
    "current_device",
    "devices",
    "find_device",
    "on_device",
    "use",
]
