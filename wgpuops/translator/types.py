"""The types of the source languages. The printer maps each to the WGSL type that holds it."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace


@dataclass(frozen=True, eq=False)
class Scalar:
    name: str
    kind: str  # "bool", "int", "uint" or "float"
    bits: int

    def __str__(self) -> str:
        return self.name

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")


@dataclass(frozen=True, eq=False)
class Enum(Scalar):
    """A C++ enumeration, with the kind and size of its underlying type."""

    # The types that it is promoted to, the best first. A scoped one has none.
    promotions: tuple[Scalar, ...] = ()


@dataclass(slots=True, unsafe_hash=True)
class Vector:
    scalar: Scalar
    width: int
    # Aligned like one lane, with no padding. That matters only in memory.
    packed: bool = False

    def __str__(self) -> str:
        return f"{'packed_' * self.packed}{self.scalar}{self.width}"


@dataclass(frozen=True)
class Matrix:
    scalar: Scalar
    columns: int
    rows: int
    # How it lies in a GLSL block.
    row_major: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        return f"{self.scalar}{self.columns}x{self.rows}"


@dataclass(frozen=True)
class Array:
    element: Type
    length: int | None
    # A class such as Metal's `array`, which is copied where a C array would become a pointer.
    is_class: bool = False
    # The constant that the source gives as the length.
    written_length: Hashable = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"{self.element}[{self.length or ''}]"


@dataclass(frozen=True)
class Qualifiers:
    const: bool = False
    volatile: bool = False
    # "thread", "device", "constant" or "workgroup". If the source names none, any will do.
    space: str = ""
    # From an attribute, or from lying in a packed struct; 0 is the type's own.
    alignment: int = field(default=0, compare=False)

    def __or__(self, other: Qualifiers) -> Qualifiers:
        if other is PLAIN or self is PLAIN:
            return other if self is PLAIN else self
        const, volatile = self.const or other.const, self.volatile or other.volatile
        return Qualifiers(const, volatile, other.space or self.space, other.alignment or self.alignment)

    def includes(self, other: Qualifiers) -> bool:
        return self.const >= other.const and self.volatile >= other.volatile

    def reaches(self, other: Qualifiers) -> bool:
        return not (self.space and other.space) or self.space == other.space


PLAIN, CONST, THREAD = Qualifiers(), Qualifiers(const=True), Qualifiers(space="thread")


@dataclass(frozen=True, eq=False)
class Field:
    name: str
    type: Type
    wgsl_name: str
    alignment: int = 0  # from an attribute
    offset: int | None = None  # likewise
    # A reference, held as a pointer.
    is_reference: bool = False
    packed: bool = False
    is_base: bool = False
    qualifiers: Qualifiers = PLAIN
    comment: str = ""


@dataclass(eq=False)
class Struct:
    name: str
    fields: list[Field] = field(default_factory=list)
    # A union's members. Its one field is then the words that they share.
    overlay: list[Field] = field(default_factory=list)
    packed: bool = False
    alignment: int = 0
    # A class derived from one that is not plain data reuses its tail padding.
    is_plain_data: bool = True
    # The kernel's one uniform, in which a struct starts on 16 bytes and takes a multiple of 16.
    is_uniform: bool = False
    # Its fields are x and y, or x to w, and WGSL holds it as a vector.
    is_vector: bool = False

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Pointer:
    target: Type
    qualifiers: Qualifiers = PLAIN

    def __str__(self) -> str:
        return f"{qualified(self.target, self.qualifiers)}*"


@dataclass(frozen=True)
class Image:
    dimensions: int
    scalar: Scalar | None = None  # OpenCL leaves it to the functions that read and write
    layered: bool = False
    # GLSL's format: the channels that it keeps, and "32", "16f" or "8" for how it rounds them.
    channels: int = 4
    encoding: str = "32"

    def __str__(self) -> str:
        return f"image{self.dimensions}d" if self.dimensions else "texture"


@dataclass(frozen=True)
class Opaque:
    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class FunctionType(Opaque):
    """Also that of a pointer to a function."""

    result: Written
    parameters: tuple[Written, ...]


@dataclass(frozen=True)
class Qualified:
    """The qualifiers of an array's elements are kept on the array."""

    type: Type
    qualifiers: Qualifiers

    def __str__(self) -> str:
        own = self.qualifiers
        return " ".join(filter(None, ["const" * own.const, "volatile" * own.volatile, own.space, str(self.type)]))


@dataclass(frozen=True)
class Reference:
    target: Type
    qualifiers: Qualifiers = PLAIN
    rvalue: bool = False

    def __str__(self) -> str:
        return f"{qualified(self.target, self.qualifiers)}{'&' * (1 + self.rvalue)}"


# A value has a Type. A declaration may add qualifiers to it, or refer to it.
Type = Scalar | Vector | Matrix | Array | Struct | Pointer | Image | Opaque
Written = Type | Qualified | Reference

VOID, AUTO, BRACES = Opaque("void"), Opaque("auto"), Opaque("{...}")
# CUDA's. The functions that read it say what its texels are, and how many axes it has.
TEXTURE = Image(0)
NULLPTR = Pointer(Opaque("nullptr"))
BOOL = Scalar("bool", "bool", 8)
I8, I16, I32, I64 = (Scalar(name, "int", 8 << i) for i, name in enumerate(("char", "short", "int", "long")))
U8, U16, U32, U64 = (Scalar(f"u{s.name}", "uint", s.bits) for s in (I8, I16, I32, I64))
F16, F32, DOUBLE = Scalar("half", "float", 16), Scalar("float", "float", 32), Scalar("double", "float", 64)
BF16 = Scalar("bfloat", "float", 16)
# C++ tells it from `char`.
SIGNED_CHAR = Scalar("schar", "int", 8)
# It also tells these from `long` and `unsigned long`.
LONG_LONG, UNSIGNED_LONG_LONG = Scalar("longlong", "int", 64), Scalar("ulonglong", "uint", 64)
# A double that is only a step in an expression, and is computed in float; see lower/doubles.py.
STRAY_DOUBLE = Scalar("double", "float", 32)
WORDS = Vector(U32, 2)
_HELD = {"bool": BOOL, "int": I32, "uint": U32, "float": F32}
# Metal's sampler, held as OpenCL's CLK_ bits.
SAMPLER = Scalar("sampler", "uint", 32)


def scalar_of(type_: Type) -> Scalar | None:
    if isinstance(type_, Vector | Matrix):
        return type_.scalar
    return type_ if isinstance(type_, Scalar) else None


def width_of(type_: Type) -> int:
    return type_.width if isinstance(type_, Vector) else 1


def vector(scalar: Scalar, width: int) -> Scalar | Vector:
    return scalar if width == 1 else Vector(scalar, width)


def with_scalar(type_: Type, scalar: Scalar) -> Type:
    """The same shape with other lanes."""
    return Matrix(scalar, type_.columns, type_.rows) if isinstance(type_, Matrix) else vector(scalar, width_of(type_))


def held_in(scalar: Scalar) -> Scalar:
    """The 32-bit scalar of the same kind."""
    return _HELD[scalar.kind]


def integer(bits: int, signed: bool) -> Scalar:
    return next(s for s in ((I8, I16, I32, I64) if signed else (U8, U16, U32, U64)) if s.bits == bits)


def element_of(type_: Vector | Matrix | Array) -> tuple[Type, int | None]:
    """What a subscript gives, and how many there are."""
    if isinstance(type_, Vector):
        return type_.scalar, type_.width
    if isinstance(type_, Matrix):
        return Vector(type_.scalar, type_.rows), type_.columns
    return type_.element, type_.length


def is_long(type_: Type) -> bool:
    """Whether it is a 64-bit integer, or a vector of them."""
    scalar = type_.scalar if isinstance(type_, Vector) else type_
    return isinstance(scalar, Scalar) and scalar.bits == 64


def range_of(scalar: Scalar) -> tuple[int, int]:
    low = -(1 << scalar.bits - 1) if scalar.kind == "int" else 0
    return low, 1 if scalar.kind == "bool" else low + (1 << scalar.bits) - 1


def unpacked(type_: Type) -> Type:
    return Vector(type_.scalar, type_.width) if isinstance(type_, Vector) and type_.packed else type_


def qualified(written: Written, qualifiers: Qualifiers) -> Written:
    if isinstance(written, Reference) or (qualifiers == PLAIN and not qualifiers.alignment):
        return written
    if isinstance(written, Qualified):
        return replace(written, qualifiers=written.qualifiers | qualifiers)
    return Qualified(written, qualifiers)


def split(written: Written) -> tuple[Type, Qualifiers]:
    """The type of the object that is declared or referred to, and its qualifiers."""
    if isinstance(written, Reference):
        return written.target, written.qualifiers
    return (written.type, written.qualifiers) if isinstance(written, Qualified) else (written, PLAIN)


def is_empty(type_: Type) -> bool:
    return isinstance(type_, Struct) and not type_.fields


def holds_pointers(type_: Type) -> bool:
    if isinstance(type_, Struct):
        return any(holds_pointers(each.type) for each in type_.fields)
    return isinstance(type_, Pointer) or (isinstance(type_, Array) and holds_pointers(type_.element))


def has_mutable(type_: Type) -> bool:
    """Whether part of it can change even when the whole is const."""
    if isinstance(type_, Struct):
        return any(each.qualifiers.space == "mutable" or has_mutable(each.type) for each in type_.fields)
    return isinstance(type_, Array) and has_mutable(type_.element)
