"""OpenCL through pyopencl, on a GPU if there is one and on PoCL otherwise."""

import functools
import math
import os
import re
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl
from numpy.typing import NDArray

from wgpuops.crosscheck.backends.arguments import (
    GUARD_BYTES,
    Buffers,
    Guarded,
    Layout,
    Scalar,
    as_fields,
    check_count,
    is_array,
    pack,
)
from wgpuops.crosscheck.backends.includes import copied, pasted
from wgpuops.crosscheck.backends.interface import (
    BackendUnavailable,
    Call,
    KernelFailure,
    LocalMemory,
    Outcome,
    Probe,
    Program,
)

cl: Any = pyopencl

_SCALARS = {
    "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "long": "i8", "ulong": "u8",
    "half": "f2", "float": "f4", "double": "f8",
}  # fmt: skip
_CHANNEL_ORDERS = {1: "R", 2: "RG", 4: "RGBA"}
_CHANNEL_TYPES = {
    "float32": "FLOAT", "float16": "HALF_FLOAT", "int32": "SIGNED_INT32", "uint32": "UNSIGNED_INT32",
    "int16": "SIGNED_INT16", "uint16": "UNSIGNED_INT16", "int8": "SIGNED_INT8", "uint8": "UNSIGNED_INT8",
}  # fmt: skip
_LARGEST_STRUCT = 65536
_WIDEST_TYPE_BYTES = 128
# A driver's order cannot be chosen, so each work-item takes the place of the one opposite.
_OPPOSITE_GROUP = "#define get_group_id(axis) (get_num_groups(axis) - 1 - get_group_id(axis))\n"
_OPPOSITE_ITEM = "#define get_local_id(axis) (get_local_size(axis) - 1 - get_local_id(axis))\n"
_GLOBAL_ID = "#define get_global_id(axis) (get_group_id(axis) * get_local_size(axis) + get_local_id(axis))\n"
_SOILING = Program(
    "opencl",
    "kernel void soil(volatile local uint* words, uint count) { while (count--) words[count] = 0x42f742f7; }",
)


class OpenCL:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._device = _choose_device()
        self.name = f"OpenCL on {self._device.name.strip()} ({self._device.platform.name.strip()})"
        self._context = cl.Context([self._device])
        self._queue = cl.CommandQueue(self._context)
        # Shared virtual memory came with OpenCL 2.0, and is optional in 3.0.
        self._has_pointers = not self._device.version.startswith("OpenCL 1.") and bool(self._device.svm_capabilities)
        self._build = functools.lru_cache(64)(self._compile)

    def run(self, program: Program, call: Call) -> Outcome:
        if call.constants:
            raise ValueError("OpenCL has no specialisation constants; pass them as defines")
        kernels = self._build(program, "", call.probe if call.probe in ("order", "memory") else None)
        if call.kernel not in kernels:
            raise ValueError(f"{program.name} has no kernel {call.kernel!r}; it has {', '.join(kernels) or 'none'}")
        kernel = kernels[call.kernel]
        names = [kernel.get_arg_info(index, cl.kernel_arg_info.NAME) for index in range(kernel.num_args)]
        check_count(call, names)
        buffers = Buffers(call)
        blocks: dict[Guarded, tuple[Any, Any]] = {}
        images, bound = [], []
        for position, (name, argument) in enumerate(zip(names, call.arguments, strict=True)):
            type_name = kernel.get_arg_info(position, cl.kernel_arg_info.TYPE_NAME)
            space = kernel.get_arg_info(position, cl.kernel_arg_info.ADDRESS_QUALIFIER)
            pointee = type_name.removesuffix("*").strip()
            if space == cl.kernel_arg_address_qualifier.LOCAL:
                if not isinstance(argument, LocalMemory):
                    raise TypeError(f"{name} is local memory, so it takes wo.Local(nbytes)")
                value = cl.LocalMemory(argument.nbytes)
            elif image_type := re.search(r"\bimage([123])d_t", type_name):
                pixels = buffers.image(position, name, int(image_type[1]))
                value = self._upload_image(name, pixels)
                images.append((pixels, value))
            elif not type_name.endswith("*"):
                value = self._pack(program, name, type_name, argument)
            elif is_array(argument):
                guarded = buffers.guard(position, name, _builtin_layout(pointee) or [])
                if guarded not in blocks:
                    blocks[guarded] = self._upload_guarded(guarded.block)
                value = blocks[guarded][1]
            else:
                value = self._upload(self._pack(program, name, pointee, argument))
            bound.append(value)
            kernel.set_arg(position, value)
        if call.probe == "memory":
            self._soil_local_memory()
        self._dispatch(kernel, call)
        for guarded, (whole, _) in blocks.items():
            cl.enqueue_copy(self._queue, guarded.block, whole)
        for pixels, image in images:
            cl.enqueue_copy(self._queue, pixels, image, origin=(0,) * (pixels.ndim - 1), region=pixels.shape[-2::-1])
        return buffers.outcome(self.name)

    def _soil_local_memory(self) -> None:
        """Drivers do not clear it, so the next kernel finds what this one leaves on every compute unit."""
        size, groups = min(self._device.local_mem_size // 4096 * 4096 - 4096, 1 << 16), self._device.max_compute_units
        soil = self._build(_SOILING, "", None)["soil"]
        soil(self._queue, (256 * groups,), (1,), cl.LocalMemory(size), np.uint32(size // 4)).wait()

    def _dispatch(self, kernel: Any, call: Call) -> None:
        required = tuple(kernel.get_work_group_info(cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE, self._device))
        workgroup: Any = call.workgroup or (required if any(required) else None)
        grid = call.grid if workgroup is None else np.multiply(call.groups(workgroup), workgroup).tolist()
        if workgroup and math.prod(workgroup) > (limit := self._device.max_work_group_size):
            raise ValueError(f"{self.name} allows {limit} work-items in a group, not {workgroup}")
        rank = 3 if any(required) else call.dimensions
        if all(grid):
            cl.enqueue_nd_range_kernel(self._queue, kernel, tuple(grid[:rank]), workgroup and workgroup[:rank]).wait()

    def _compile(self, program: Program, appendix: str, probe: Probe | None) -> dict[str, Any]:
        text = program.text_with_defines() + appendix
        # Drivers split their options at spaces and disagree about quoting, so other folders' headers go as copies.
        plain = [folder for folder in program.include_dirs if re.fullmatch(r"[\w/\\:.-]+", folder, re.ASCII)]
        if len(plain) < len(program.include_dirs):
            text = copied(text, program.include_dirs, Path(tempfile.mkdtemp(dir=self._scratch)), {})
        is_emulated = "sub_group" in text and "cl_intel_subgroups" not in self._device.extensions
        if probe == "order":
            text = _in_opposite_order(program) + text
        if is_emulated:
            text = _sub_group_emulation() + text
        options = ["-cl-kernel-arg-info", *(f"-I{folder}" for folder in plain)]
        # An optimiser gives an unset variable whichever value suits it, and hides the read from a watcher.
        if probe == "memory" or "Oclgrind" in self._device.name:
            options.append("-cl-opt-disable")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                built = cl.Program(self._context, text).build(options, cache_dir=False)
        except cl.Error as error:
            log = "\n".join(line for line in str(error).splitlines() if "error" in line.lower())
            # NVIDIA's compiler ignores line directives.
            log = re.sub(r"<kernel>:(\d+)", lambda found: f"{program.label}:{_own_line(text, int(found[1]))}", log)
            raise KernelFailure(f"{program.name} does not compile as OpenCL:\n{log or error}") from None
        return {kernel.function_name: kernel for kernel in built.all_kernels()}

    def _upload(self, data: NDArray[np.uint8]) -> Any:
        return cl.Buffer(self._context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=data)

    def _upload_guarded(self, block: NDArray[np.uint8]) -> tuple[Any, Any]:
        """The whole block on the device, and a pointer to what follows its first guard zone."""
        if not self._has_pointers:
            whole = self._upload(block)
            return whole, whole.get_sub_region(GUARD_BYTES, block.size - GUARD_BYTES)
        # NVIDIA's driver moves only a sub-buffer's own range to the GPU, which would leave a guard zone behind.
        shared = cl.csvm_empty(self._context, block.size, np.uint8, alignment=_WIDEST_TYPE_BYTES)
        cl.enqueue_copy(self._queue, cl.SVM(shared), block)
        return cl.SVM(shared), cl.SVM(shared[GUARD_BYTES:])

    def _upload_image(self, name: str, pixels: NDArray[Any]) -> Any:
        if pixels.dtype.name not in _CHANNEL_TYPES:
            raise TypeError(f"{name} is an image, which holds one of {', '.join(_CHANNEL_TYPES)}, not {pixels.dtype}")
        pixel_format = cl.ImageFormat(
            getattr(cl.channel_order, _CHANNEL_ORDERS[pixels.shape[-1]]),
            getattr(cl.channel_type, _CHANNEL_TYPES[pixels.dtype.name]),
        )
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        return cl.create_image(self._context, flags, pixel_format, pixels.shape[-2::-1], hostbuf=pixels)

    def _pack(self, program: Program, name: str, type_name: str, value: Any) -> NDArray[np.uint8]:
        if layout := _builtin_layout(type_name):
            width = 4 if len(layout) == 3 else len(layout)
            return pack(name, value, layout, width * np.dtype(_SCALARS[_base_name(type_name)]).itemsize)
        if type_name == "sampler_t":
            raise TypeError(f"{name}: samplers cannot be passed; declare the sampler in the source")
        # OpenCL reports no layouts, so the compiler itself fills in a struct or a typedef, and tells its size.
        packer = (
            f"__kernel void wgpuops_pack(__global {type_name}* out, __global uint* size) "
            f"{{ {type_name} value = {_initializer(name, value)}; *out = value; *size = sizeof(value); }}"
        )
        try:
            kernel = self._build(program, packer, None)["wgpuops_pack"]
        except KernelFailure as error:
            raise TypeError(f"{name} is a {type_name}, which {value!r} does not fit: {error}") from None
        packed, size = np.zeros(_LARGEST_STRUCT, np.uint8), np.zeros(4, np.uint8)
        outputs = self._upload(packed), self._upload(size)
        kernel(self._queue, (1,), None, *outputs)
        for host, device in zip((packed, size), outputs, strict=True):
            cl.enqueue_copy(self._queue, host, device)
        return packed[: size.view(np.uint32)[0]]


def _in_opposite_order(program: Program) -> str:
    """The macros for that. Whatever a function that knows a work-item's true place could see stays as it is."""
    whole = pasted(program.text_with_defines(), program.include_dirs, {})
    if "get_global_linear_id" in whole:
        return ""
    keeps_items = re.search(r"sub_group|work_group_(scan|broadcast)|get_local_linear_id", whole)
    return _OPPOSITE_GROUP + _OPPOSITE_ITEM * (not keeps_items) + _GLOBAL_ID


def _choose_device() -> Any:
    devices = []
    try:
        for platform in cl.get_platforms():
            devices += platform.get_devices()
    except cl.Error:
        pass
    wanted = os.environ.get("WGPUOPS_OPENCL_DEVICE", "").lower()
    matching = [device for device in devices if wanted in f"{device.name} {device.platform.name}".lower()]
    if devices and not matching:
        names = ", ".join(device.name for device in devices)
        raise BackendUnavailable(f"WGPUOPS_OPENCL_DEVICE={wanted} matches none of the OpenCL devices: {names}")
    if not matching:
        raise BackendUnavailable("no OpenCL device: install your GPU's driver, or PoCL (Debian: pocl-opencl-icd)")
    return max(matching, key=lambda device: (device.image_support, bool(device.type & cl.device_type.GPU)))


def _own_line(text: str, line: int) -> int:
    """The number that line directives give to this line of the text."""
    number = 1
    for earlier in text.split("\n")[: line - 1]:
        directive = re.match(r"#line (\d+)", earlier)
        number = int(directive[1]) if directive else number + 1
    return number


def _base_name(type_name: str) -> str:
    return type_name.replace("unsigned ", "u").rstrip("0123456789")


def _builtin_layout(type_name: str) -> list[Layout] | None:
    if _base_name(type_name) not in _SCALARS:
        return None
    dtype = np.dtype(_SCALARS[_base_name(type_name)])
    return [Scalar(lane * dtype.itemsize, dtype) for lane in range(int(re.sub(r"\D", "", type_name) or 1))]


def _initializer(name: str, value: Any) -> str:
    if (fields := as_fields(value)) is not None:
        if not all(isinstance(field, str) and field.isidentifier() for field in fields):
            raise TypeError(f"{name} has keys that cannot be a struct's fields: {list(fields)}")
        return "{" + ", ".join(f".{field} = {_initializer(name, part)}" for field, part in fields.items()) + "}"
    if isinstance(value, list | tuple) or is_array(value):
        return "{" + ", ".join(_initializer(name, part) for part in value) + "}"
    number = np.asarray(value).item()
    if isinstance(number, int):
        return str(int(number))
    if not isinstance(number, float):
        raise TypeError(f"{name} takes numbers, not {type(value).__name__}")
    return number.hex() if math.isfinite(number) else str(number).replace("inf", "INFINITY").replace("nan", "NAN")


@functools.cache
def _sub_group_emulation() -> str:
    """Intel's sub-groups as runs of 16 work-items. Block access needs no communication: lane l moves l, l + 16, ..."""
    lines = [
        "#define intel_reqd_sub_group_size(size)",
        "#define WGPUOPS_ITEM ((uint)(get_local_id(0) + get_local_size(0) * "
        "(get_local_id(1) + get_local_size(1) * get_local_id(2))))",
        "#define get_sub_group_local_id() (WGPUOPS_ITEM % 16)",
        "#define get_sub_group_id() (WGPUOPS_ITEM / 16)",
        "#define get_sub_group_size() 16u",
        "#define get_max_sub_group_size() 16u",
        "#define get_num_sub_groups() ((uint)(get_local_size(0) * get_local_size(1) * get_local_size(2) + 15) / 16)",
    ]
    for suffix, element in (("", "uint"), ("_ui", "uint"), ("_us", "ushort"), ("_uc", "uchar")):
        for width in (1, 2, 4, 8):
            count = "" if width == 1 else width
            start = f"((__global {element}*)(p))"
            cells = [f"{start}[get_sub_group_local_id() + {16 * lane}]" for lane in range(width)]
            stores = " ".join(f"{cell} = wgpuops_block{count and f'.s{lane}'};" for lane, cell in enumerate(cells))
            lines += [
                f"#define intel_sub_group_block_read{suffix}{count}(p) (({element}{count})({', '.join(cells)}))",
                f"#define intel_sub_group_block_write{suffix}{count}(p, data) "
                f"do {{ {element}{count} wgpuops_block = (data); {stores} }} while (0)",
            ]
    return "\n".join(lines) + "\n"
