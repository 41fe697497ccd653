"""Where the bytes of a value lie, under each language's rule and under WGSL's."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

from wgpuops.kernels import interface as interface
from wgpuops.sizes import round_up
from wgpuops.translator import types
from wgpuops.translator.types import Array, Matrix, Scalar, Struct, Type, Vector

# "c" is CUDA's, OpenCL's and Metal's; the next three are GLSL's.
Rule = Literal["c", "std140", "std430", "scalar", "wgsl"]


def size(type_: Type, rule: Rule) -> int:
    match type_:
        case Scalar() if type_ is types.STRAY_DOUBLE and rule != "wgsl":
            return 8
        case Scalar():
            is_widened = rule == "wgsl" or (type_.kind == "bool" and rule != "c")
            return max(type_.bits // 8, 4 * is_widened)
        case Vector():
            padded = type_.width == 3 and rule == "c" and not type_.packed
            return size(type_.scalar, rule) * (4 if padded else type_.width)
        case Matrix() if is_row_major(type_, rule):
            return size(_transposed(type_), rule)
        case Matrix() | Array():
            return stride(type_, rule) * (types.element_of(type_)[1] or 0)
        case Struct():
            return _struct_layout(type_, rule)[1]
    return (4 if rule == "wgsl" else 8) if isinstance(type_, types.Pointer) else 1


def alignment(type_: Type, rule: Rule) -> int:
    match type_:
        case Vector():
            if rule == "scalar" or (types.is_long(type_) if rule == "wgsl" else type_.packed):
                return size(type_.scalar, rule)
            lanes = 4 if type_.width == 3 or (rule == "wgsl" and type_.width > 4) else type_.width
            return size(type_.scalar, rule) * lanes
        case Matrix() if is_row_major(type_, rule):
            return alignment(_transposed(type_), rule)
        case Matrix() | Array():
            return max(alignment(types.element_of(type_)[0], rule), 16 if rule == "std140" else 1)
        case Struct():
            return _struct_layout(type_, rule)[2]
    return size(type_, rule)


def stride(type_: Vector | Matrix | Array, rule: Rule) -> int:
    """From one lane, column or element to the next."""
    element = size(types.element_of(type_)[0], rule)
    return element if isinstance(type_, Vector) else round_up(element, alignment(type_, rule))


def is_row_major(matrix: Matrix, rule: Rule) -> bool:
    return matrix.row_major and rule not in ("c", "wgsl")


def _transposed(matrix: Matrix) -> Matrix:
    return Matrix(matrix.scalar, matrix.rows, matrix.columns)


def row_major_steps(matrix: Matrix, rule: Rule) -> tuple[int, int]:
    """From one column to the next, and from one row to the next."""
    return size(matrix.scalar, rule), stride(_transposed(matrix), rule)


def offsets(struct: Struct, rule: Rule) -> tuple[int, ...]:
    return _struct_layout(struct, rule)[0]


def field_alignment(struct: Struct, field: types.Field, rule: Rule) -> int:
    own = 1 if struct.packed or field.packed else field.qualifiers.alignment or alignment(field.type, rule)
    return max(own, field.alignment)


@lru_cache(maxsize=2048)
def _struct_layout(struct: Struct, rule: Rule) -> tuple[tuple[int, ...], int, int, int]:
    """The offsets, the size, the alignment, and the size without tail padding."""
    as_written = rule != "wgsl"
    starts, end = [], 0
    largest = max(struct.alignment * as_written, 16 if rule == "std140" else 1)
    largest = 4 * len(struct.fields) if struct.is_vector and not as_written else largest
    for field in struct.fields:
        aligned, taken = alignment(field.type, rule), size(field.type, rule)
        if as_written:
            aligned = field_alignment(struct, field, rule)
            if field.is_base and isinstance(field.type, Struct) and not field.type.is_plain_data:
                taken = _struct_layout(field.type, rule)[3]
        if struct.is_uniform and isinstance(field.type, Struct):
            aligned, taken = 16, round_up(taken, 16)
        starts.append(round_up(field.offset if field.offset is not None and as_written else end, aligned))
        end, largest = starts[-1] + taken, max(largest, aligned)
    return tuple(starts), round_up(max(end, 1), largest), largest, end


def children(type_: Type, rule: Rule) -> Iterator[tuple[int, Type]]:
    """The offset and type of each lane, column, element or field."""
    if isinstance(type_, Struct):
        yield from zip(offsets(type_, rule), (field.type for field in type_.fields), strict=True)
    elif isinstance(type_, Matrix) and is_row_major(type_, rule):
        across, down = row_major_steps(type_, rule)
        yield from ((c * across + r * down, type_.scalar) for c in range(type_.columns) for r in range(type_.rows))
    elif isinstance(type_, Vector | Matrix | Array):
        element, count = types.element_of(type_)
        step = stride(type_, rule)
        yield from ((i * step, element) for i in range(count or 0))


def scalars_in(type_: Type) -> set[Scalar]:
    if isinstance(type_, Struct):
        return set().union(*(scalars_in(each) for each in {field.type for field in type_.fields}))
    if isinstance(type_, Vector | Matrix | Array):
        return scalars_in(types.element_of(type_)[0])
    return {type_} if isinstance(type_, Scalar) else set()


def same_in_wgsl(type_: Type, rule: Rule) -> bool:
    """Whether WGSL's own type reads the original's bytes correctly."""
    match type_:
        case Scalar():
            return type_.kind != "bool" and size(type_, rule) >= 4
        case Matrix() if is_row_major(type_, rule):
            return False
        case Vector() | Matrix() | Array():
            element, count = types.element_of(type_)
            return bool(count) and stride(type_, rule) == stride(type_, "wgsl") and same_in_wgsl(element, rule)
        case Struct():
            fields_agree = bool(type_.fields) and all(same_in_wgsl(field.type, rule) for field in type_.fields)
            is_whole = fields_agree and size(type_, rule) == size(type_, "wgsl")
            return is_whole and offsets(type_, rule) == offsets(type_, "wgsl")
    return False


def describe(type_: Type, rule: Rule) -> interface.Layout:
    """The layout as the plain data that a `Kernel` packs its arguments by."""
    match type_:
        case Scalar():
            bits = 8 * size(type_, rule)
            if type_.kind == "bool":
                return "bool" if bits == 8 else "uint32"
            return "bfloat16" if type_ is types.BF16 and bits == 16 else f"{type_.kind}{bits}"
        case Matrix() if is_row_major(type_, rule):
            across, down = row_major_steps(type_, rule)
            column = interface.Repeated(describe(type_.scalar, rule), type_.rows, down)
            return interface.Repeated(column, type_.columns, across)
        case Vector() | Matrix() | Array():
            element, count = types.element_of(type_)
            return interface.Repeated(describe(element, rule), count or 0, stride(type_, rule))
        case Struct():
            members = zip(type_.fields, offsets(type_, rule), strict=True)
            described = tuple(interface.Member(field.name, at, describe(field.type, rule)) for field, at in members)
            return interface.Record(described, size(type_, rule))
    return "uint8"
