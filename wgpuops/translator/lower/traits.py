"""What a program may ask about a type."""

from collections.abc import Callable, Sequence

from wgpuops.translator import ir, types
from wgpuops.translator.lower import classes, constants, conversions, memory, resolve
from wgpuops.translator.lower.context import Context
from wgpuops.translator.lower.scopes import Entity, NotYetKnown
from wgpuops.translator.types import BOOL, Array, Enum, Pointer, Reference, Scalar, Struct, Type, Written

_KINDS: dict[str, Callable[[Type], bool]] = {
    "integral": lambda each: isinstance(each, Scalar) and each.kind != "float" and not isinstance(each, Enum),
    "floating_point": lambda each: isinstance(each, Scalar) and each.kind == "float",
    "signed": lambda each: isinstance(each, Scalar) and each.kind in ("int", "float") and not isinstance(each, Enum),
    "enum": lambda each: isinstance(each, Enum),
    "class": lambda each: isinstance(each, Struct) and not each.overlay,
    "empty": types.is_empty,
    "pointer": lambda each: isinstance(each, Pointer) and each != types.NULLPTR,
    "array": lambda each: isinstance(each, Array) and not each.is_class,
}


def answer(cx: Context, name: str, given: Sequence[Entity]) -> ir.Expression:
    """`name` is that of a built-in trait, without its underscores."""
    if any(map(resolve.is_dependent, given)):
        raise NotYetKnown
    match name, given:
        case "is_same", [first, second]:
            holds = first == second
        case "is_convertible", [first, second] if isinstance(first, Written) and isinstance(second, Written):
            holds = conversions.implicit(cx, memory.imagined(cx, first), second) is not None
        case "is_base_of", [Struct() as first, Struct() as second]:
            holds = classes.distance(cx, second, first) is not None
        case _, [first] if name[3:] in _KINDS and isinstance(first, Written):
            holds = not isinstance(first, Reference) and _KINDS[name[3:]](resolve.complete(cx, types.split(first)[0]))
        case _:
            raise cx.fail(f"'__{name}' is not supported")
    return constants.literal(BOOL, holds)
