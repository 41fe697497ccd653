"""Metal on a Mac's own GPU, through PyObjC. This has not yet been run on Apple hardware."""

import functools
import math
import re
from pathlib import Path
from typing import Any

import Metal
import numpy as np
import objc

from wgpuops.crosscheck.backends.arguments import (
    GUARD_BYTES,
    Buffers,
    Guarded,
    Layout,
    Scalar,
    check_count,
    is_array,
    pack,
)
from wgpuops.crosscheck.backends.includes import pasted
from wgpuops.crosscheck.backends.interface import BackendUnavailable, Call, KernelFailure, LocalMemory, Outcome, Program

_ELEMENTS = {
    "Float": "f4", "Half": "f2", "Int": "i4", "UInt": "u4", "Short": "i2", "UShort": "u2", "Char": "i1", "UChar": "u1",
    "Bool": "b1", "Long": "i8", "ULong": "u8",
}  # fmt: skip
# Each MTLDataType of numbers as its element, columns and rows.
_DATA_TYPES = {
    getattr(Metal, name): (np.dtype(_ELEMENTS[found[1]]), int(found[2] or 1), int(found[3] or 1))
    for name in dir(Metal)
    if (found := re.fullmatch(rf"MTLDataType({'|'.join(_ELEMENTS)})(?:(\d)x)?(\d)?", name))
}
_USE_CPU = "unset WGPUOPS_METAL to run it as C++ instead"

# PyObjC's own metadata leaves these pointers undescribed, so it would drop the reflection and refuse bytes as a value.
_OUTPUT = {"type": b"^@", "type_modifier": b"o"}
objc.registerMetaDataForSelector(
    b"NSObject",
    b"newComputePipelineStateWithFunction:options:reflection:error:",
    {
        "retval": {"type": b"@", "already_retained": True},
        "arguments": {2: {"type": b"@"}, 3: {"type": b"Q"}, 4: _OUTPUT, 5: _OUTPUT},
    },
)
objc.registerMetaDataForSelector(
    b"MTLFunctionConstantValues",
    b"setConstantValue:type:atIndex:",
    {"arguments": {2: {"type": b"^v", "type_modifier": b"n", "c_array_of_variable_length": True}}},
)


class AppleMetal:
    def __init__(self, scratch: Path) -> None:
        devices = Metal.MTLCopyAllDevices()
        if not devices:
            raise BackendUnavailable(f"this Mac has no Metal device; {_USE_CPU}")
        self._device = devices[0]
        self._queue = self._device.newCommandQueue()
        self.name = f"Metal on {self._device.name()}"
        self._library = functools.lru_cache(64)(self._compile)

    def run(self, program: Program, call: Call) -> Outcome:
        pipeline, parameters = self._pipeline(program, call)
        check_count(call, [parameter.name() for parameter in parameters])
        workgroup = call.workgroup or (1, 1, 1)
        if math.prod(workgroup) > (limit := pipeline.maxTotalThreadsPerThreadgroup()):
            raise ValueError(f"{call.kernel} allows {limit} threads in a threadgroup, not {workgroup}")
        commands = self._queue.commandBuffer()
        encoder = commands.computeCommandEncoder()
        encoder.setComputePipelineState_(pipeline)
        buffers = Buffers(call)
        uploaded: dict[Guarded, Any] = {}
        try:
            for position, (parameter, argument) in enumerate(zip(parameters, call.arguments, strict=True)):
                name, index = parameter.name(), parameter.index()
                if parameter.type() == Metal.MTLArgumentTypeThreadgroupMemory and isinstance(argument, LocalMemory):
                    encoder.setThreadgroupMemoryLength_atIndex_(-(-argument.nbytes // 16) * 16, index)
                elif parameter.type() != Metal.MTLArgumentTypeBuffer:
                    raise TypeError(f"{name}: only buffers and wo.Local can be passed to Apple's Metal; {_USE_CPU}")
                elif is_array(argument):
                    guarded = buffers.guard(position, name, [])
                    if guarded not in uploaded:
                        uploaded[guarded] = self._upload(guarded.block.tobytes())
                    encoder.setBuffer_offset_atIndex_(uploaded[guarded], GUARD_BYTES, index)
                else:
                    layout = _layout(parameter.bufferDataType(), parameter.bufferStructType(), None, 0)
                    packed = pack(name, argument, layout, parameter.bufferDataSize())
                    encoder.setBuffer_offset_atIndex_(self._upload(packed.tobytes()), 0, index)
            if all(call.grid):
                encoder.dispatchThreadgroups_threadsPerThreadgroup_(call.groups(workgroup), workgroup)
        finally:
            encoder.endEncoding()
        commands.commit()
        commands.waitUntilCompleted()
        if commands.error() is not None:
            raise KernelFailure(f"{call.kernel} failed on the GPU: {commands.error().localizedDescription()}")
        for guarded, buffer in uploaded.items():
            guarded.block[:] = np.frombuffer(buffer.contents().as_buffer(guarded.block.size), np.uint8)
        return buffers.outcome(self.name)

    def _upload(self, data: bytes) -> Any:
        return self._device.newBufferWithBytes_length_options_(data, len(data), Metal.MTLResourceStorageModeShared)

    def _compile(self, program: Program) -> Any:
        # Metal's run-time compiler has no include path.
        text = pasted(program.text_with_defines(), program.include_dirs, {})
        library, error = self._device.newLibraryWithSource_options_error_(text, None, None)
        if library is None:
            raise KernelFailure(f"{program.name} does not compile as Metal:\n{error.localizedDescription()}")
        return library

    def _pipeline(self, program: Program, call: Call) -> tuple[Any, list[Any]]:
        """The pipeline, and its parameters in the order of the call's arguments."""
        library = self._library(program)
        function = library.newFunctionWithName_(call.kernel)
        if function is None:
            raise ValueError(
                f"{program.name} has no kernel {call.kernel!r}; it has {', '.join(library.functionNames())}"
            )
        values = Metal.MTLFunctionConstantValues.new()
        for constant in function.functionConstantsDictionary().values():
            value = call.constants.get(constant.name(), call.constants.get(constant.index()))
            if value is not None:
                packed = pack(constant.name(), value, _layout(constant.type(), None, None, 0))
                values.setConstantValue_type_atIndex_(packed.tobytes(), constant.type(), constant.index())
        function, error = library.newFunctionWithName_constantValues_error_(call.kernel, values, None)
        if function is not None:
            options = Metal.MTLPipelineOptionArgumentInfo | Metal.MTLPipelineOptionBufferTypeInfo
            pipeline, reflection, error = self._device.newComputePipelineStateWithFunction_options_reflection_error_(
                function, options, None, None
            )
            if pipeline is not None:
                return pipeline, sorted(reflection.arguments(), key=lambda found: (found.type(), found.index()))
        raise KernelFailure(f"{call.kernel} has no pipeline: {error.localizedDescription()}")


def _layout(data_type: int, struct: Any, array: Any, offset: int) -> Layout:
    if data_type == Metal.MTLDataTypeStruct:
        return {
            member.name(): _layout(member.dataType(), member.structType(), member.arrayType(), offset + member.offset())
            for member in struct.members()
        }
    if data_type == Metal.MTLDataTypeArray:
        element = array.elementType(), array.elementStructType(), array.elementArrayType()
        return [_layout(*element, offset + index * array.stride()) for index in range(array.arrayLength())]
    dtype, columns, rows = _DATA_TYPES[data_type]
    stride = 4 if rows == 3 else rows
    return [Scalar(offset + (c * stride + r) * dtype.itemsize, dtype) for c in range(columns) for r in range(rows)]
