"""AMD's shader compiler without an AMD GPU: Mesa's RADV, told which chip to imagine. wgpu cannot open that device."""

import os
import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import vulkan as vk

_BINDING = re.compile(r"@binding\((\d+)\) var<(uniform|storage)")
# From SPIR-V's specification.
_HEADER_WORDS, _OP_VARIABLE, _OP_STORE, _WORKGROUP = 5, 59, 62, 4


class Compiled(NamedTuple):
    registers: int
    spilled: int
    seconds: float


class AmdCompiler:
    def __init__(self, chip: str, scratch: Path) -> None:
        drivers = [*Path("/usr/share/vulkan/icd.d").glob("radeon_icd*.json")]
        if not drivers:
            raise FileNotFoundError("RADV is not installed (Debian: mesa-vulkan-drivers)")
        os.environ.update(
            VK_DRIVER_FILES=os.pathsep.join(map(str, drivers)), RADV_FORCE_FAMILY=chip, RADV_DEBUG="nocache"
        )
        self._scratch = scratch
        application = vk.VkApplicationInfo(apiVersion=vk.VK_MAKE_VERSION(1, 2, 0))
        instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application), None)
        description = vk.VkDeviceCreateInfo(
            pNext=vk.VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR(pipelineExecutableInfo=True),
            pQueueCreateInfos=[vk.VkDeviceQueueCreateInfo(queueFamilyIndex=0, queueCount=1, pQueuePriorities=[1.0])],
            ppEnabledExtensionNames=["VK_KHR_pipeline_executable_properties"],
        )
        self._device = vk.vkCreateDevice(vk.vkEnumeratePhysicalDevices(instance)[0], description, None)
        name = "vkGetPipelineExecutableStatisticsKHR"
        self._get_statistics = vk.ffi.cast(f"PFN_{name}", vk.lib.vkGetDeviceProcAddr(self._device, name.encode()))

    def compile(self, source: str, *, zeroed: bool) -> Compiled:
        """With `zeroed`, workgroup memory is first cleared by one thread, as naga does it for a browser."""
        words = self._spirv(source)
        code = (words if zeroed else np.concatenate([*_without_zeroing(words)])).tobytes()
        stage = vk.VkPipelineShaderStageCreateInfo(
            stage=vk.VK_SHADER_STAGE_COMPUTE_BIT,
            module=self._create("ShaderModule", codeSize=len(code), pCode=code),
            pName="main",
        )
        description = vk.VkComputePipelineCreateInfo(
            stage=stage, layout=self._layout(source), flags=vk.VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR
        )
        start = time.process_time()
        pipeline = vk.vkCreateComputePipelines(self._device, vk.VK_NULL_HANDLE, 1, [description], None)[0]
        seconds, statistics = time.process_time() - start, self._statistics(pipeline)
        return Compiled(statistics["VGPRs"], statistics["Spilled VGPRs"], seconds)

    def _spirv(self, source: str) -> Any:
        wgsl, spirv = self._scratch / "shader.wgsl", self._scratch / "shader.spv"
        wgsl.write_text(source, "utf-8")
        subprocess.run(["naga", "--spirv-version", "1.3", wgsl, spirv], check=True)
        return np.fromfile(spirv, np.uint32)

    def _create(self, kind: str, **fields: Any) -> Any:
        return getattr(vk, f"vkCreate{kind}")(self._device, getattr(vk, f"Vk{kind}CreateInfo")(**fields), None)

    def _layout(self, source: str) -> Any:
        types = {"uniform": vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, "storage": vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER}
        bindings = [
            vk.VkDescriptorSetLayoutBinding(int(number), types[space], 1, vk.VK_SHADER_STAGE_COMPUTE_BIT)
            for number, space in _BINDING.findall(source)
        ]
        return self._create("PipelineLayout", pSetLayouts=[self._create("DescriptorSetLayout", pBindings=bindings)])

    def _statistics(self, pipeline: Any) -> dict[str, int]:
        count, found = vk.ffi.new("uint32_t *", 64), vk.ffi.new("VkPipelineExecutableStatisticKHR[64]")
        self._get_statistics(
            self._device, vk.ffi.addressof(vk.VkPipelineExecutableInfoKHR(pipeline=pipeline)), count, found
        )
        return {vk.ffi.string(each.name).decode(): each.value.u64 for each in found[0 : count[0]]}


def _without_zeroing(words: Any) -> Iterator[Any]:
    """The instructions, but for stores to a whole workgroup variable, which naga-cli has no option to leave out."""
    yield words[:_HEADER_WORDS]
    shared, position = set(), _HEADER_WORDS
    while position < len(words):
        length, opcode = divmod(int(words[position]), 1 << 16)
        instruction = words[position : position + length]
        if opcode == _OP_VARIABLE and instruction[3] == _WORKGROUP:
            shared.add(instruction[2])
        if opcode != _OP_STORE or instruction[1] not in shared:
            yield instruction
        position += length
