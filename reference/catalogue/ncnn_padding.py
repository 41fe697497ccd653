"""ncnn's GLSL padding, which also packs the outermost axis in eights."""

import math
from functools import partial

import numpy as np

from wgpuops.reference.catalogue.files import PADDING
from wgpuops.reference.catalogue.model import Case, Dispatch, Draw, Library, Original, Trial, op

MODES = ("constant", "replicate", "reflect")
# For each rank, a shape and the pads of its last axis, then of the axes before.
_SHAPES = {1: ((11,), (3, 2)), 2: ((5, 3), (2, 1, 1, 2)), 3: ((11, 3, 3), (1, 2, 2, 0, 3, 2))}
_SHAPE_FIELDS = ("dims", "w", "h", "c", "cstep")
_FIRST_SHAPE_CONSTANT = 3
_VALUE = 1.5


def _macros(half: bool) -> tuple[tuple[str, str], ...]:
    """Arithmetic is float. Eight floats are stored as a two-column matrix, eight halves as the shader's own struct."""
    low, high = (".abcd", ".efgh") if half else ("[0]", "[1]")
    four = "f16vec4" if half else "vec4"

    def gather(indices: str) -> str:
        return f"vec4({', '.join(f'float(from[{indices}.{lane}])' for lane in 'xyzw')})"

    macros = {
        "NCNN_fp16_storage": str(int(half)),
        "NCNN_fp16_arithmetic": "0",
        "NCNN_image_shader": "0",
        "sfp": "float16_t" if half else "float",
        **({} if half else {"sfpvec8": "mat2x4"}),
        "afp": "float",
        "afpvec4": "vec4",
        "afpvec8": "mat2x4",
        "psc(name)": "(name == 0 ? p.name : name)",
        "buffer_ld1(from, at)": "float(from[at])",
        "buffer_ld8(from, at)": f"mat2x4(vec4(from[at]{low}), vec4(from[at]{high}))",
        "buffer_st8(to, at, eight)": f"{{ to[at]{low} = {four}(eight[0]); to[at]{high} = {four}(eight[1]); }}",
        "buffer_cp1to8(to, at, from, first, second)": (
            f"{{ to[at]{low} = {four}({gather('first')}); to[at]{high} = {four}({gather('second')}); }}"
        ),
    }
    return tuple(macros.items())


def _pad(
    draw: Draw,
    shape: tuple[int, ...],
    pads: tuple[int, ...],
    mode: str = "constant",
    specialised: bool = False,
    per_channel: bool = False,
) -> Trial:
    rank = len(shape)
    x = draw(*shape)
    padded = [size + sum(pads[2 * axis : 2 * axis + 2]) for axis, size in enumerate(reversed(shape))][::-1]
    values, y = draw(padded[0]), draw.blank(padded[0] // 8, *padded[1:], 8)
    # In 3-D, each channel starts on a multiple of 16 bytes.
    planes = x.reshape(shape[0] if rank == 3 else 1, -1)
    stored = np.pad(planes, [(0, 0), (0, -planes.shape[1] % (16 // x.itemsize) if rank == 3 else 0)])
    extent, out_extent = ((*reversed(sizes), 1, 1)[:3] for sizes in (shape, y.shape[:-1]))
    sizes = rank, *extent, stored.shape[1], rank, *out_extent, math.prod(out_extent[:2])
    fields = *_SHAPE_FIELDS, *(f"out{name}" for name in _SHAPE_FIELDS), "left", "top", "front"
    push = dict(zip(fields, (*sizes, *(*pads[::2], 0, 0)[:3]), strict=True))
    constants = {0: MODES.index(mode), 1: _VALUE, 2: int(per_channel)}
    if specialised:
        constants |= dict(enumerate(sizes, _FIRST_SHAPE_CONSTANT))
    library = Library(PADDING, _macros(draw.dtype == np.float16))
    dispatch = Dispatch(library, "main", (stored, y, values, push), out_extent, (4, 2, 2), constants)
    # The shader ignores per-channel values below 3-D.
    value = None if mode != "constant" else values if per_channel and rank == 3 else _VALUE
    return Trial((dispatch,), y, op.pack(op.pad(x, pads, mode, value), "pack8"))


def _cases() -> list[Case]:
    cases = []
    for rank, (shape, pads) in _SHAPES.items():
        build = partial(_pad, shape=shape, pads=pads)
        cases += [Case(f"{rank}-D {mode}", partial(build, mode=mode)) for mode in MODES]
        cases.append(Case(f"{rank}-D {MODES[-rank]}", partial(build, mode=MODES[-rank]), "float16"))
        cases.append(
            Case(f"{rank}-D {MODES[rank - 1]}, specialised", partial(build, mode=MODES[rank - 1], specialised=True))
        )
        if rank > 1:
            cases.append(Case(f"{rank}-D per channel", partial(build, per_channel=True)))
    both_pads = (
        "When one pack holds both pads, the right one is read from beyond the input instead of set to the value."
    )
    return [
        *cases,
        Case(
            "1-D, both pads in one pack", partial(_pad, shape=(1,), pads=(1, 6)), defect=both_pads, reads_outside=True
        ),
    ]


ORIGINALS = [Original(PADDING, "main", _cases())]
