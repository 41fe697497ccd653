"""The backend for Apple's GPUs, against a stand-in for PyObjC that treats pointer arguments as its metadata says.

The stand-in knows one kernel, which computes x[i] = x[i] * gain + settings.shift[1].
"""

import importlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from wgpuops.crosscheck.backends.interface import Call, KernelFailure, LocalMemory, Program

OUT = {"type_modifier": b"o"}
# Every pointer argument of the selectors in use, as pyobjc-framework-Metal 13.1 describes it. They count from 2.
PUBLISHED = {
    b"newBufferWithBytes:length:options:": {2: {"type_modifier": b"n", "c_array_length_in_arg": 3}},
    b"newComputePipelineStateWithFunction:options:reflection:error:": {4: {}, 5: OUT},
    b"newFunctionWithName:constantValues:error:": {4: OUT},
    b"newLibraryWithSource:options:error:": {4: OUT},
    b"setConstantValue:type:atIndex:": {2: {}},
}
STRUCT, FLOAT, FLOAT2 = 1, 3, 4


def having(**values):
    return SimpleNamespace(**{name: lambda value=value: value for name, value in values.items()})


class StandIn:
    def __init__(self):
        self.metadata, self.bound, self.constants, self.lengths = dict(PUBLISHED), {}, {}, {}
        shift = having(name="shift", dataType=FLOAT2, offset=8, structType=None, arrayType=None)
        settings = {"bufferDataType": STRUCT, "bufferStructType": having(members=[shift]), "bufferDataSize": 16}
        parameters = [
            having(name="scratch", index=0, type=1),
            having(name="settings", index=1, type=0, **settings),
            having(name="x", index=0, type=0),
        ]
        function = having(functionConstantsDictionary={"gain": having(name="gain", index=7, type=FLOAT)})
        library = self.bridged(
            functionNames=lambda: ["scale"],
            newFunctionWithName_=lambda name: function if name == "scale" else None,
            newFunctionWithName_constantValues_error_=lambda *_: (function, None),
        )
        encoder = self.bridged(
            setComputePipelineState_=lambda pipeline: None,
            setBuffer_offset_atIndex_=lambda buffer, offset, index: self.bound.update({index: buffer.data[offset:]}),
            setThreadgroupMemoryLength_atIndex_=lambda length, index: self.lengths.update({index: length}),
            dispatchThreadgroups_threadsPerThreadgroup_=self.dispatch,
            endEncoding=lambda: None,
        )
        commands = having(computeCommandEncoder=encoder, commit=None, waitUntilCompleted=None, error=None)
        self.device = self.bridged(
            name=lambda: "a stand-in",
            newCommandQueue=lambda: having(commandBuffer=commands),
            newBufferWithBytes_length_options_=self.buffer,
            newLibraryWithSource_options_error_=lambda text, *_: (
                (None, having(localizedDescription="a typo")) if "typo" in text else (library, None)
            ),
            newComputePipelineStateWithFunction_options_reflection_error_=lambda *_: (
                having(maxTotalThreadsPerThreadgroup=512),
                having(arguments=parameters),
                None,
            ),
        )
        self.values = self.bridged(
            setConstantValue_type_atIndex_=lambda data, kind, index: self.constants.update({index: data})
        )

    def register(self, owner, selector, metadata):
        assert owner == (b"MTLFunctionConstantValues" if b"setConstant" in selector else b"NSObject")
        assert not selector.startswith(b"new") or metadata["retval"]["already_retained"]
        self.metadata[selector] = metadata["arguments"]

    def bridged(self, **methods):
        """Each method gives its result, then a value for each pointer that Metal writes through."""

        def bridge(selector, method):
            def call(*arguments):
                assert len(arguments) == selector.count(b":")
                pointers = {place: self.metadata[selector].get(place, {}) for place in PUBLISHED.get(selector, ())}
                for place, about in pointers.items():
                    is_sized = about.keys() & {"c_array_length_in_arg", "c_array_of_variable_length"}
                    if arguments[place - 2] is not None and not (is_sized and about.get("type_modifier") == b"n"):
                        raise ValueError("depythonifying 'pointer', got 'bytes'")
                result = method(*arguments)
                if not isinstance(result, tuple):
                    return result
                written = zip(pointers.values(), result[1:], strict=True)
                return result[0], *(value for about, value in written if about.get("type_modifier") == b"o")

            return call

        return SimpleNamespace(**{name: bridge(name.replace("_", ":").encode(), f) for name, f in methods.items()})

    def buffer(self, data, length, options):
        stored = np.frombuffer(bytearray(data[:length]), np.uint8)
        return SimpleNamespace(data=stored, contents=lambda: SimpleNamespace(as_buffer=lambda size: stored[:size].data))

    def dispatch(self, groups, size):
        x, settings = (self.bound[index].view(np.float32) for index in (0, 1))
        gain = np.frombuffer(self.constants[7], np.float32)[0] if self.constants else 1
        x[: groups[0] * size[0]] = x[: groups[0] * size[0]] * gain + settings[3]


@pytest.fixture
def run(monkeypatch, tmp_path):
    stand_in, name = StandIn(), "wgpuops.crosscheck.backends.metal_apple"
    numbers = {"DataTypeStruct": STRUCT, "DataTypeArray": 2, "DataTypeFloat": FLOAT, "DataTypeFloat2": FLOAT2}
    numbers |= {"ArgumentTypeBuffer": 0, "ArgumentTypeThreadgroupMemory": 1, "ResourceStorageModeShared": 0}
    numbers |= {"PipelineOptionArgumentInfo": 1, "PipelineOptionBufferTypeInfo": 2}
    metal = SimpleNamespace(
        MTLCopyAllDevices=lambda: [stand_in.device],
        MTLFunctionConstantValues=having(new=stand_in.values),
        **{f"MTL{key}": number for key, number in numbers.items()},
    )
    monkeypatch.setitem(sys.modules, "Metal", metal)
    monkeypatch.setitem(sys.modules, "objc", SimpleNamespace(registerMetaDataForSelector=stand_in.register))
    backend = importlib.import_module(name).AppleMetal(tmp_path)

    def run(text="", kernel="scale", grid=4, constants=()):
        arguments = np.float32([1, 2, 3, 4]), {"shift": (0, 0.5)}, LocalMemory(20)
        outcome = backend.run(
            Program.of("metal", text), Call(kernel, arguments, (grid, 1, 1), (2, 1, 1), dict(constants))
        )
        assert stand_in.lengths == {0: 32}
        return outcome

    yield run
    del sys.modules[name]


def test_buffers_structs_and_threadgroup_memory(run):
    assert run().arrays[0].tolist() == [1.5, 2.5, 3.5, 4.5]


@pytest.mark.parametrize("key", ["gain", 7])
def test_function_constants(run, key):
    assert run(constants={key: 2}).arrays[0].tolist() == [2.5, 4.5, 6.5, 8.5]


def test_errors_are_named(run):
    with pytest.raises(KernelFailure, match="a typo"):
        run("typo")
    with pytest.raises(ValueError, match="no kernel 'other'; it has scale"):
        run(kernel="other")
