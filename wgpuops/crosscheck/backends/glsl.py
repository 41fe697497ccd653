"""GLSL compiled by glslang and run through Vulkan itself. wgpu's SPIR-V input would pass through naga."""

import dataclasses
import functools
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wgpuops.crosscheck.backends.arguments import (
    GUARD_BYTES,
    Buffers,
    Scalar,
    as_fields,
    check_count,
    is_array,
    pack,
)
from wgpuops.crosscheck.backends.interface import BackendUnavailable, Call, Extent, KernelFailure, Outcome, Program
from wgpuops.crosscheck.backends.spirv import Interface
from wgpuops.crosscheck.backends.spirv_probes import with_magnitudes_converted, with_zeroed_variables
from wgpuops.crosscheck.backends.vulkan_device import BufferRange, VulkanDevice

_VERSION_LINE = re.compile(r"^[ \t]*#[ \t]*version\b.*$", re.MULTILINE)
# A driver's order cannot be chosen, so each thread takes the place of the one opposite.
_OPPOSITES = {
    "gl_WorkGroupID": "gl_NumWorkGroups",
    "gl_LocalInvocationID": "gl_WorkGroupSize",
    "gl_GlobalInvocationID": "gl_NumWorkGroups * gl_WorkGroupSize",
    "gl_LocalInvocationIndex": "gl_WorkGroupSize.x * gl_WorkGroupSize.y * gl_WorkGroupSize.z",
}
# A thread's lane in its subgroup cannot be changed, so where that shows only whole workgroups change places.
_OPPOSITE_GROUPS = {
    "gl_WorkGroupID": "(gl_NumWorkGroups - 1u - gl_WorkGroupID)",
    "gl_GlobalInvocationID": "((gl_NumWorkGroups - 1u - gl_WorkGroupID) * gl_WorkGroupSize + gl_LocalInvocationID)",
}


class Vulkan:
    def __init__(self, scratch: Path) -> None:
        compiler = shutil.which("glslang") or shutil.which("glslangValidator")
        if compiler is None:
            raise BackendUnavailable("GLSL kernels need glslang: install it (Debian: glslang-tools; Homebrew: glslang)")
        self._compiler, self._scratch = compiler, scratch
        self._device = VulkanDevice()
        self.name = f"GLSL through glslang on {self._device.name} (Vulkan)"
        self._build = functools.lru_cache(64)(self._compile)

    def run(self, program: Program, call: Call) -> Outcome:
        if call.kernel != "main":
            raise ValueError(f"{program.name} has no kernel {call.kernel!r}; a GLSL shader's kernel is main")
        self._device.check_workgroup(call.workgroup or (1, 1, 1))
        code, interface = self._build(program, call.workgroup, call.probe == "order")
        if call.probe == "memory":
            code = with_zeroed_variables(code)
        elif call.probe == "conversions":
            code = with_magnitudes_converted(code)
        constants, workgroup = _specialise(interface, call)
        self._device.check_workgroup(workgroup)
        push_constants = _push_constants(interface, call)
        buffers = Buffers(call)
        ranges = []
        for position, binding in enumerate(interface.bindings):
            argument = call.arguments[position]
            if is_array(argument):
                guarded = buffers.guard(position, binding.name, binding.layout)
                # Drivers may drop writes beyond the bound range, so it takes in the guard zone where that cannot show.
                exact = interface.reads_array_lengths or binding.is_uniform
                block, offset, size = guarded.block, GUARD_BYTES, guarded.nbytes + (0 if exact else GUARD_BYTES)
            else:
                block = pack(binding.name, argument, binding.layout)
                offset, size = 0, block.size
            ranges.append(BufferRange(binding.set, binding.binding, binding.is_uniform, block, offset, max(size, 1)))
        self._device.dispatch(code, constants, ranges, push_constants, call.groups(workgroup))
        width = self._device.subgroup_size * interface.uses_subgroups
        return dataclasses.replace(buffers.outcome(self.name), subgroup_size=width)

    def _compile(self, program: Program, workgroup: Extent | None, backwards: bool) -> tuple[bytes, Interface]:
        source, binary = self._scratch / "source.comp", self._scratch / "source.spv"
        source.write_text(_with_preamble(program), encoding="utf-8")
        command = [self._compiler, *(f"-I{folder}" for folder in program.include_dirs), source.name]
        # Like ncnn, a host may leave the workgroup size out of the source and choose it when it dispatches.
        if workgroup and "local_size_" not in self._glslang(program, [*command, "-E"]):
            sizes = ", ".join(f"local_size_{axis} = {size}" for axis, size in zip("xyz", workgroup, strict=True))
            source.write_text(_with_preamble(program, f"layout({sizes}) in;"), encoding="utf-8")
        if backwards:
            text = self._glslang(program, [*command, "-E"])
            places = {name: f"({count} - 1u - {name})" for name, count in _OPPOSITES.items()}
            places = _OPPOSITE_GROUPS if re.search(r"\b(subgroup[A-Z]|gl_Subgroup|coopmat)", text) else places
            text = re.sub(rf"\b({'|'.join(places)})\b", lambda name: places[name[0]], text)
            source.write_text(text, encoding="utf-8")
        self._glslang(program, [*command, "-V", "--target-env", "vulkan1.1", "--auto-map-bindings", "-o", binary.name])
        code = binary.read_bytes()
        return code, Interface(code)

    def _glslang(self, program: Program, command: list[str]) -> str:
        done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", cwd=self._scratch)
        if done.returncode:
            errors = [line for line in (done.stdout + done.stderr).splitlines() if line.startswith("ERROR")]
            raise KernelFailure(f"{program.name} does not compile as GLSL:\n" + "\n".join(errors))
        return done.stdout


def _with_preamble(program: Program, declaration: str = "") -> str:
    """Macros go after #version, which must come first; the line numbers stay the source's own."""
    version = _VERSION_LINE.search(program.text)
    body = _VERSION_LINE.sub("", program.text)
    head = version[0] if version else "#version 450"
    text = dataclasses.replace(program, text=body).text_with_defines()
    return f"{head}\n#extension GL_GOOGLE_include_directive : enable\n{declaration}\n{text}"


def _specialise(interface: Interface, call: Call) -> tuple[dict[int, bytes], Extent]:
    """The specialisation constants' bytes by id, and the workgroup size that results."""
    values = {}
    for key, value in call.constants.items():
        matches = [constant for constant in interface.constants if key in (constant.id, constant.name)]
        if not matches:
            known = ", ".join(constant.name or str(constant.id) for constant in interface.constants) or "none"
            raise ValueError(f"the shader has no specialisation constant {key!r}; it has {known}")
        for constant in matches:
            values[constant.id] = pack(f"constant {key}", value, Scalar(0, constant.dtype)).tobytes()
    sizes = list(interface.workgroup)
    for axis, number in enumerate(interface.workgroup_ids):
        if number is not None:
            values.setdefault(number, np.uint32((call.workgroup or sizes)[axis]).tobytes())
            sizes[axis] = int(np.frombuffer(values[number], np.uint32)[0])
    x, y, z = sizes
    if call.workgroup not in (None, (x, y, z)):
        raise ValueError(f"the shader's workgroup is {(x, y, z)}, not {call.workgroup}")
    return values, (x, y, z)


def _push_constants(interface: Interface, call: Call) -> NDArray[np.uint8]:
    """They follow the bindings, as one struct or as one argument for each member."""
    names, members = [binding.name for binding in interface.bindings], interface.push_constants
    rest = call.arguments[len(names) :]
    as_struct = len(rest) == 1 and as_fields(rest[0]) is not None and bool(members)
    check_count(call, [*names, *(["push constants"] if as_struct else members)])
    return pack("push constants", rest[0] if as_struct else dict(zip(members, rest, strict=True)), members)
