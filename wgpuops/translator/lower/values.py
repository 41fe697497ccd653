"""What an expression can stand for while it is lowered, besides a plain IR value.

WGSL has no pointer arithmetic, so a pointer is a *region*, known while translating, and an offset into it.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field

from wgpuops.translator import ir, layout
from wgpuops.translator.types import Array, Image, Pointer, Scalar, Type


@dataclass
class Form:
    """How a region is held. It starts as the source's own type, and changes only if some access needs that."""

    # As an array of 32-bit words, through which any type can be read.
    flat: bool = False
    # Bytes in one unit of a flat region's offsets.
    grain: int = 4
    # Its words hold more than one kind of value.
    mixed: bool = False
    atomic: Scalar | None = None
    # A kernel's argument that the kernel changes.
    copied: bool = False
    # A 64-bit variable that may not fit in 32 bits, and one whose high word is needed too.
    overflows: bool = False
    both_words: bool = False


@dataclass(eq=False)
class Region:
    """A buffer or a variable."""

    variable: ir.Variable
    type: Type
    form: Form
    rule: layout.Rule = "c"
    # The kernel's arguments that lie in it.
    positions: list[int] = field(default_factory=list)
    # The variables that lie in it, by their keys among the facts, and their sizes.
    members: dict[Hashable, int] = field(default_factory=dict)

    @property
    def grain(self) -> int:
        if self.form.flat:
            return self.form.grain
        return (
            layout.stride(self.type, self.rule) if isinstance(self.type, Array) else layout.size(self.type, self.rule)
        )


@dataclass(frozen=True)
class Typed:
    """A place that WGSL can name."""

    type: Type
    region: Region
    reference: ir.Expression


@dataclass(frozen=True)
class Raw:
    """A place at an offset into a region."""

    type: Type
    region: Region
    offset: ir.Expression


@dataclass(frozen=True)
class Lanes:
    """Several lanes of a vector in a place."""

    type: Type
    vector: Typed | Raw
    lanes: tuple[int, ...]


@dataclass(frozen=True)
class Address:
    type: Pointer
    region: Region | None  # None is the null pointer
    offset: ir.Expression
    may_be_null: bool = False


@dataclass(eq=False)
class Target:
    """What a stored pointer points into, once something has been assigned to it."""

    region: Region | None = None


@dataclass(frozen=True)
class Cursor:
    """A pointer that can be assigned to, or an array of them. Only its offset is stored."""

    type: Pointer | Array
    target: Target
    offset: ir.Expression
    # The struct that it is a field of.
    holder: Region | None = None


@dataclass(eq=False)
class Texture:
    type: Image
    name: str
    position: int
    texels: Address
    size: ir.Expression


@dataclass(frozen=True)
class Listed:
    """A list in braces, whose type comes from where it is used."""

    type: Type
    items: tuple["Value", ...]
    designators: tuple[str | None, ...]


Place = Typed | Raw | Lanes
Value = ir.Expression | Place | Address | Cursor | Texture | Listed
