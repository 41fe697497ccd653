"""The types of the source languages. The printer maps each to the WGSL type that holds it."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Scalar:
    name: str
    kind: str  # "bool", "int", "uint" or "float"
    bits: int

    def __str__(self) -> str:
        return self.name

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")


@dataclass(frozen=True)
class Vector:
    scalar: Scalar
    width: int
    # Aligned like one lane, with no padding. That matters only in memory.
    packed: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        return f"{self.scalar}{self.width}"


@dataclass(frozen=True)
class Matrix:
    scalar: Scalar
    columns: int
    rows: int

    def __str__(self) -> str:
        return f"{self.scalar}{self.columns}x{self.rows}"


@dataclass(frozen=True)
class Array:
    element: Type
    length: int | None

    def __str__(self) -> str:
        return f"{self.element}[{self.length or ''}]"


@dataclass(frozen=True)
class Field:
    name: str
    type: Type
    wgsl_name: str
    alignment: int = 0  # from an attribute
    offset: int | None = None  # likewise
    # A reference, held as a pointer.
    is_reference: bool = False


@dataclass(eq=False)
class Struct:
    name: str
    fields: list[Field] = field(default_factory=list)
    # A union's members. Its one field is then the words that they share.
    overlay: list[Field] = field(default_factory=list)
    packed: bool = False
    alignment: int = 0
    wgsl_name: str = ""
    # The kernel's one uniform, in which a struct starts on 16 bytes and takes a multiple of 16.
    is_uniform: bool = False

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Pointer:
    target: Type
    space: str = field(default="thread", compare=False)

    def __str__(self) -> str:
        return f"{self.target}*"


@dataclass(frozen=True)
class Image:
    dimensions: int
    scalar: Scalar | None = None  # OpenCL leaves it to the functions that read and write
    layered: bool = False

    def __str__(self) -> str:
        return f"image{self.dimensions}d"


@dataclass(frozen=True)
class Opaque:
    name: str

    def __str__(self) -> str:
        return self.name


Type = Scalar | Vector | Matrix | Array | Struct | Pointer | Image | Opaque

VOID, AUTO, BRACES = Opaque("void"), Opaque("auto"), Opaque("{...}")
BOOL = Scalar("bool", "bool", 8)
I8, I16, I32, I64 = (Scalar(name, "int", 8 << i) for i, name in enumerate(("char", "short", "int", "long")))
U8, U16, U32, U64 = (Scalar(f"u{s.name}", "uint", s.bits) for s in (I8, I16, I32, I64))
F16, F32, DOUBLE = Scalar("half", "float", 16), Scalar("float", "float", 32), Scalar("double", "float", 64)
# Computes in 32 bits, as on any device with 32-bit addresses, but takes 8 bytes in the caller's memory.
SIZE = Scalar("size_t", "uint", 32)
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
    """The WGSL scalar that holds values of this type."""
    return {"bool": BOOL, "int": I32, "uint": U32, "float": F32}[scalar.kind]


def integer(bits: int, signed: bool) -> Scalar:
    return next(s for s in ((I8, I16, I32, I64) if signed else (U8, U16, U32, U64)) if s.bits == bits)


def element_of(type_: Vector | Matrix | Array) -> tuple[Type, int | None]:
    """What a subscript gives, and how many there are."""
    if isinstance(type_, Vector):
        return type_.scalar, type_.width
    if isinstance(type_, Matrix):
        return Vector(type_.scalar, type_.rows), type_.columns
    return type_.element, type_.length
