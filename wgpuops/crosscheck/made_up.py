"""Makes up arguments for a kernel from its interface alone, and runs it beside its original.

Nothing says which sizes are consistent, so a guess can make threads race or stray outside a buffer, where no result
is defined. Several guesses are tried, and only a run in which the original stays in bounds and writes something counts.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from wgpuops.crosscheck import backends
from wgpuops.crosscheck.pairing import Pair, PairedCall, bfloat_bits
from wgpuops.crosscheck.verdicts import Verdict, judge
from wgpuops.kernels import Local
from wgpuops.kernels.interface import Argument, Buffer, Image, Layout, LocalMemory, Record, Repeated, Value
from wgpuops.kernels.values import scalars_in, size_of
from wgpuops.runtime import DeviceError

BUFFER_SCALARS = 1 << 16
IMAGE_SIDE = 64
LOCAL_BYTES = 8192
TIMEOUT = 30


class Guess(NamedTuple):
    # The value of integers that look like sizes, and the threads on each axis.
    size: int
    threads: int
    # Whether integer buffers hold packed bytes, or small numbers that are safe as indices.
    packed: bool
    # Kernels with workgroup memory count on a certain size. If one is given, `threads` counts workgroups.
    workgroup: tuple[int, int] | None = None

    @property
    def grid(self) -> tuple[int, int, int]:
        width, height = self.workgroup or (1, 1)
        return self.threads * width, self.threads * height, self.threads

    def __str__(self) -> str:
        return f"sizes of {self.size}, a grid of {self.grid}" + (
            f", workgroups of {self.workgroup}" * bool(self.workgroup)
        )


GUESSES = (Guess(4, 4, True), Guess(4, 4, False), Guess(3, 2, False), Guess(8, 2, False), Guess(1, 1, False))
ONE_THREAD = (Guess(4, 1, True), Guess(4, 1, False))
SHARING = tuple(Guess(4, 2, False, size) for size in ((64, 1), (128, 1), (8, 8), (32, 2)))
ONE_WORKGROUP = tuple(Guess(4, 1, False, size) for size in ((32, 1), (64, 1), (256, 1)))
# By name, the integers that are not plain sizes, as functions of the size.
_ROLES = (
    (r"offset|^off|pad|left|right|^top|bottom|front|behind|start|begin|split", lambda size: 0),
    (r"type|mode|term|flag|trans|affine|^has_|^use_", lambda size: size % 3),
    (r"dilat|group$|delta", lambda size: 1),
    (r"^(kernel_?)?strides?_?[xyzwhd]?$|stride_?(shape|size|width|height)|^[sd][0-2]$", lambda size: 1),
    (r"kernel|filter", lambda size: 2),
    (r"dims$", lambda size: 3),
    (r"nstep|^nb\d?3$", lambda size: 4 * size**3),
    (r"cstep|slice_?s|(in|out)put_size|_step$|^nb\d?2$", lambda size: 4 * size**2),
    (r"^nb\d?1$", lambda size: 4 * size),
    (r"^nb\d?0$", lambda size: 4),
)


def compare(pair: Pair, constants: Mapping[Any, Any] | None = None, tolerance: float | None = None) -> Verdict:
    """The verdict of the first guess on which the original is sound. Of `constants`, the kernel's own are used."""
    kernel = pair.kernel
    shares = bool(re.search(r"var<workgroup>|\bsubgroup[A-Z]", kernel.wgsl))
    chooses = shares and isinstance(kernel.interface.workgroup[0], str) and not pair.port
    failure, suspect = Verdict("not compared"), None
    for seed, guess in enumerate((*SHARING * chooses, *GUESSES, *ONE_WORKGROUP * chooses, *ONE_THREAD)):
        try:
            call = made_up_call(pair, guess, seed, constants or {})
            # Unwatched threads may have raced, so only a single one can clear the translation now.
            if suspect and call.threads > 1:
                continue
            verdict = _try(call, guess, tolerance)
        except (backends.KernelFailure, backends.BackendUnavailable, TypeError, ValueError, DeviceError) as error:
            failure = Verdict("not compared", str(error))
            if isinstance(error, DeviceError) or "crashed" in str(error):
                continue
            break
        if verdict.status == "match":
            return verdict._replace(status="match with one thread") if call.threads == 1 else verdict
        if verdict.may_race:
            suspect = verdict
        elif verdict.status == "mismatch":
            return verdict
        elif failure.status != "undefined":
            failure = verdict
    return suspect or failure


def _try(call: PairedCall, guess: Guess, tolerance: float | None) -> Verdict:
    original = call.run_original(TIMEOUT)
    if original.stray_writes or not call.written(original):
        wrote = "out of bounds" if original.stray_writes else "nothing, or only NaN"
        return Verdict("not compared", f"the original writes {wrote}", original.backend)
    return judge(call, call.run_translation(), original, tolerance, TIMEOUT)._replace(inputs=str(guess))


def made_up_call(pair: Pair, guess: Guess, seed: int, given: Mapping[Any, Any]) -> PairedCall:
    interface, rng = pair.kernel.interface, np.random.default_rng(seed)
    arguments = [_argument(argument, guess, rng) for argument in interface.arguments]
    constants = {}
    for constant in interface.constants:
        if keys := given.keys() & {constant.name, constant.id}:
            constants[constant.name] = given[keys.pop()]
        # Capitals mark tile sizes and the like, whose defaults are consistent.
        elif constant.required or not (constant.name[1:].isupper() or constant.wgsl_name in interface.workgroup):
            constants[constant.name] = _value(constant.name, constant.scalar, guess, rng)
    return pair.call(arguments, guess.grid, guess.workgroup, constants)


def _argument(argument: Argument, guess: Guess, rng: np.random.Generator) -> Any:
    if isinstance(argument, Value):
        return _value(argument.name, argument.layout, guess, rng)
    if isinstance(argument, LocalMemory):
        return Local(LOCAL_BYTES)
    if isinstance(argument, Image):
        return _numbers(argument.scalar, guess, rng, (IMAGE_SIDE,) * argument.dimensions + (4,))
    assert isinstance(argument, Buffer)
    scalars = scalars_in(argument.element)
    if _holds_settings(argument):
        return _value(argument.name, argument.element, guess, rng)
    count = max(BUFFER_SCALARS, size_of(argument.element))
    # Bytes often stand for other types, and a float's bytes are the least likely to be NaN as anything else.
    is_typed = len(scalars) == 1 and not scalars <= {"int8", "uint8"}
    return _numbers(min(scalars) if is_typed else "float32", guess, rng, count)


def _holds_settings(buffer: Buffer) -> bool:
    """A struct of sizes, as opposed to an array of structs or a struct of one array."""
    element = buffer.element
    is_struct = isinstance(element, Record) and (
        len(element.members) > 1 or isinstance(element.members[0].layout, Record)
    )
    is_quantised = bool(scalars_in(element) & {"float16", "int8", "uint8"})
    return is_struct and not is_quantised and not buffer.writable and not _is_open_ended(element)


def _is_open_ended(layout: Layout) -> bool:
    if isinstance(layout, Record):
        return any(_is_open_ended(member.layout) for member in layout.members)
    return isinstance(layout, Repeated) and not 1 < layout.count <= 16


def _numbers(scalar: str, guess: Guess, rng: np.random.Generator, shape: Any) -> Any:
    if scalar == "bfloat16":
        return bfloat_bits(_numbers("float32", guess, rng, shape))
    dtype = np.dtype(scalar)
    if dtype.kind == "f":
        return (rng.uniform(-2, 2, shape) if guess.packed else rng.integers(-8, 25, shape) / 16).astype(dtype)
    if guess.packed and dtype.kind in "iu" and dtype.itemsize <= 4:
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
    return rng.integers(2, size=shape).astype(dtype) if dtype.kind == "b" else rng.integers(1, 4, shape).astype(dtype)


def _value(name: str, layout: Layout, guess: Guess, rng: np.random.Generator) -> Any:
    if isinstance(layout, Record):
        return {member.name: _value(member.name, member.layout, guess, rng) for member in layout.members}
    if isinstance(layout, Repeated):
        return [_value(name, layout.element, guess, rng) for _ in range(layout.count)]
    if "float" in layout:
        return rng.integers(1, 7) / 4
    if axis := re.fullmatch(r"global_(?:size_)?dim([012])", name):
        return guess.grid[int(axis[1])]
    role = next((role for pattern, role in _ROLES if re.search(pattern, name.lower())), None)
    value = role(guess.size) if role else guess.size
    return bool(value) if layout == "bool" else min(value, np.iinfo(layout).max)
