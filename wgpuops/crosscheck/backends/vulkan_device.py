"""The least Vulkan that runs one compute shader over host-visible buffers."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgpuops.crosscheck.backends.interface import BackendUnavailable, Extent

_INSTALL = "install your GPU's Vulkan driver, or a software one (Debian: mesa-vulkan-drivers and libvulkan1)"

try:
    import vulkan as vk
except OSError:
    raise BackendUnavailable(f"no Vulkan loader: {_INSTALL}") from None


class BufferRange(NamedTuple):
    set: int
    binding: int
    is_uniform: bool
    block: NDArray[np.uint8]
    """The whole buffer, which a dispatch updates in place."""
    offset: int
    size: int


class VulkanDevice:
    def __init__(self) -> None:
        try:
            application = vk.VkApplicationInfo(apiVersion=vk.VK_MAKE_VERSION(1, 2, 0))
            self._instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application), None)
            adapters = list(vk.vkEnumeratePhysicalDevices(self._instance))
        except vk.VkError:
            adapters = []
        adapters = [
            a for a in adapters if vk.vkGetPhysicalDeviceProperties(a).apiVersion >= vk.VK_MAKE_VERSION(1, 2, 0)
        ]
        if not adapters:
            raise BackendUnavailable(f"no Vulkan 1.2 device: {_INSTALL}")
        adapter = min(
            adapters, key=lambda a: vk.vkGetPhysicalDeviceProperties(a).deviceType == vk.VK_PHYSICAL_DEVICE_TYPE_CPU
        )
        self._properties = vk.vkGetPhysicalDeviceProperties(adapter)
        self.name = str(self._properties.deviceName)
        subgroups = vk.VkPhysicalDeviceSubgroupProperties()
        vk.vkGetPhysicalDeviceProperties2(adapter, vk.VkPhysicalDeviceProperties2(pNext=subgroups))
        self.subgroup_size = int(subgroups.subgroupSize)
        self._memory = vk.vkGetPhysicalDeviceMemoryProperties(adapter)
        families = vk.vkGetPhysicalDeviceQueueFamilyProperties(adapter)
        self._family = next(i for i, family in enumerate(families) if family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT)
        # Everything that the device offers is enabled, for shaders that use half or 8-bit storage.
        features_12 = vk.VkPhysicalDeviceVulkan12Features()
        features_11 = vk.VkPhysicalDeviceVulkan11Features(pNext=features_12)
        features = vk.VkPhysicalDeviceFeatures2(pNext=features_11)
        vk.vkGetPhysicalDeviceFeatures2(adapter, features)
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=self._family, queueCount=1, pQueuePriorities=[1.0])
        self._device = vk.vkCreateDevice(
            adapter, vk.VkDeviceCreateInfo(pNext=features, pQueueCreateInfos=[queue]), None
        )
        self._queue = vk.vkGetDeviceQueue(self._device, self._family, 0)

    def check_workgroup(self, workgroup: Extent) -> None:
        if math.prod(workgroup) > (limit := self._properties.limits.maxComputeWorkGroupInvocations):
            raise ValueError(f"{self.name} allows {limit} threads in a workgroup, not {workgroup}")

    def dispatch(
        self,
        code: bytes,
        constants: Mapping[int, bytes],
        ranges: Sequence[BufferRange],
        push_constants: NDArray[np.uint8],
        groups: Extent,
    ) -> None:
        push = push_constants.tobytes() + bytes(-push_constants.size % 4)
        self._check_limits(ranges, len(push), groups)
        with ExitStack() as objects:

            def create(kind: str, **fields: Any) -> Any:
                info = getattr(vk, f"Vk{kind}CreateInfo")(**fields)
                handle = getattr(vk, f"vkCreate{kind}")(self._device, info, None)
                objects.callback(getattr(vk, f"vkDestroy{kind}"), self._device, handle, None)
                return handle

            blocks = {id(bound.block): bound.block for bound in ranges}
            uploaded = {key: self._upload(block, create, objects) for key, block in blocks.items()}
            set_layouts, sets = self._bind(ranges, [uploaded[id(bound.block)][0] for bound in ranges], create)
            push_ranges = [vk.VkPushConstantRange(vk.VK_SHADER_STAGE_COMPUTE_BIT, 0, len(push))] if push else None
            layout = create("PipelineLayout", pSetLayouts=set_layouts or None, pPushConstantRanges=push_ranges)
            pipeline = self._pipeline(create("ShaderModule", codeSize=len(code), pCode=code), constants, layout)
            objects.callback(vk.vkDestroyPipeline, self._device, pipeline, None)
            self._submit(create("CommandPool", queueFamilyIndex=self._family), pipeline, layout, sets, push, groups)
            for key, block in blocks.items():
                block[:] = uploaded[key][1]

    def _check_limits(self, ranges: Sequence[BufferRange], push_bytes: int, groups: Extent) -> None:
        """Vulkan itself checks nothing."""
        limits = self._properties.limits
        for what, value, limit in (
            ("bytes of push constants", push_bytes, limits.maxPushConstantsSize),
            ("bytes in a buffer", max((bound.size for bound in ranges), default=0), limits.maxStorageBufferRange),
            *(("workgroups on an axis", groups[axis], limits.maxComputeWorkGroupCount[axis]) for axis in range(3)),
        ):
            if value > limit:
                raise ValueError(f"{self.name} allows {limit} {what}, not {value}")

    def _upload(
        self, block: NDArray[np.uint8], create: Callable[..., Any], objects: ExitStack
    ) -> tuple[Any, NDArray[np.uint8]]:
        """A buffer holding `block`, and its mapped memory."""
        usage = vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
        buffer = create("Buffer", size=block.size, usage=usage)
        needs = vk.vkGetBufferMemoryRequirements(self._device, buffer)
        wanted = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
        kind = next(
            index
            for index in range(self._memory.memoryTypeCount)
            if needs.memoryTypeBits >> index & 1 and self._memory.memoryTypes[index].propertyFlags & wanted == wanted
        )
        allocation = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=kind)
        memory = vk.vkAllocateMemory(self._device, allocation, None)
        objects.callback(vk.vkFreeMemory, self._device, memory, None)
        vk.vkBindBufferMemory(self._device, buffer, memory, 0)
        mapped = np.frombuffer(vk.vkMapMemory(self._device, memory, 0, block.size, 0), np.uint8)
        mapped[:] = block
        return buffer, mapped

    def _bind(
        self, ranges: Sequence[BufferRange], buffers: Sequence[Any], create: Callable[..., Any]
    ) -> tuple[list[Any], list[Any]]:
        """The descriptor sets' layouts, and the sets."""
        if not ranges:
            return [], []
        kinds = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER
        layouts = []
        for number in range(max(bound.set for bound in ranges) + 1):
            entries = [
                vk.VkDescriptorSetLayoutBinding(b.binding, kinds[b.is_uniform], 1, vk.VK_SHADER_STAGE_COMPUTE_BIT)
                for b in ranges
                if b.set == number
            ]
            layouts.append(create("DescriptorSetLayout", pBindings=entries or None))
        sizes = [vk.VkDescriptorPoolSize(kind, len(ranges)) for kind in kinds]
        pool = create("DescriptorPool", maxSets=len(layouts), pPoolSizes=sizes)
        request = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=layouts)
        sets = list(vk.vkAllocateDescriptorSets(self._device, request))
        for bound, buffer in zip(ranges, buffers, strict=True):
            write = vk.VkWriteDescriptorSet(
                dstSet=sets[bound.set],
                dstBinding=bound.binding,
                descriptorCount=1,
                descriptorType=kinds[bound.is_uniform],
                pBufferInfo=[vk.VkDescriptorBufferInfo(buffer, bound.offset, bound.size)],
            )
            vk.vkUpdateDescriptorSets(self._device, 1, [write], 0, None)
        return layouts, sets

    def _pipeline(self, module: Any, constants: Mapping[int, bytes], layout: Any) -> Any:
        data = vk.ffi.from_buffer(b"".join(value.ljust(8, b"\0") for value in constants.values()))
        entries = [vk.VkSpecializationMapEntry(n, 8 * i, len(value)) for i, (n, value) in enumerate(constants.items())]
        special = vk.VkSpecializationInfo(pMapEntries=entries, dataSize=len(data), pData=data) if entries else None
        stage = vk.VkPipelineShaderStageCreateInfo(
            stage=vk.VK_SHADER_STAGE_COMPUTE_BIT, module=module, pName="main", pSpecializationInfo=special
        )
        info = vk.VkComputePipelineCreateInfo(stage=stage, layout=layout)
        return vk.vkCreateComputePipelines(self._device, vk.VK_NULL_HANDLE, 1, [info], None)[0]

    def _submit(self, pool: Any, pipeline: Any, layout: Any, sets: list[Any], push: bytes, groups: Extent) -> None:
        request = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        commands = vk.vkAllocateCommandBuffers(self._device, request)[0]
        vk.vkBeginCommandBuffer(commands, vk.VkCommandBufferBeginInfo())
        vk.vkCmdBindPipeline(commands, vk.VK_PIPELINE_BIND_POINT_COMPUTE, pipeline)
        if sets:
            vk.vkCmdBindDescriptorSets(commands, vk.VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, len(sets), sets, 0, None)
        if push:
            vk.vkCmdPushConstants(
                commands, layout, vk.VK_SHADER_STAGE_COMPUTE_BIT, 0, len(push), vk.ffi.from_buffer(push)
            )
        vk.vkCmdDispatch(commands, *groups)
        to_host = vk.VkMemoryBarrier(
            srcAccessMask=vk.VK_ACCESS_SHADER_WRITE_BIT, dstAccessMask=vk.VK_ACCESS_HOST_READ_BIT
        )
        stages = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, vk.VK_PIPELINE_STAGE_HOST_BIT
        vk.vkCmdPipelineBarrier(commands, *stages, 0, 1, [to_host], 0, None, 0, None)
        vk.vkEndCommandBuffer(commands)
        vk.vkQueueSubmit(self._queue, 1, [vk.VkSubmitInfo(pCommandBuffers=[commands])], vk.VK_NULL_HANDLE)
        vk.vkQueueWaitIdle(self._queue)
