"""Pointers that are stored, compared, null, or that may point into more than one thing."""

from collections.abc import Hashable
from dataclasses import replace

from wgpuops.sizes import ceil_div, round_up
from wgpuops.translator import ir, layout, types
from wgpuops.translator.lower import arithmetic, constants, expressions, memory
from wgpuops.translator.lower.builder import Builder
from wgpuops.translator.lower.values import Address, Cursor, Raw, Region, Target, Typed, Value
from wgpuops.translator.types import BOOL, I32, Array, Field, Pointer, Struct, Type

# The offset that a null pointer holds.
NULL = constants.integer(-(2**31))
ANY = Pointer(types.AUTO)


def null(type_: Pointer) -> Address:
    return Address(type_, None, NULL, may_be_null=True)


def convert(b: Builder, value: Value, type_: Pointer) -> Address:
    if address := memory.as_address(b, value):
        return address if type_ == ANY else replace(address, type=type_)
    if isinstance(value, ir.Expression) and constants.known(value) == 0:
        return null(type_)
    raise b.fail(f"cannot make a pointer from a {value.type}")


def offset_of(b: Builder, address: Address) -> ir.Expression:
    return arithmetic.convert(b, address.offset, I32)


def is_present(b: Builder, value: Value) -> ir.Expression:
    address = convert(b, value, ANY)
    if not address.may_be_null:
        return constants.literal(BOOL, True)
    return arithmetic.binary(b, "!=", offset_of(b, address), NULL)


def aim(b: Builder, target: Target, address: Address) -> ir.Expression:
    """Notes that a stored pointer may hold this address, and gives what to store."""
    target.region = same_region(b, target.region, address.region)
    return offset_of(b, address)


def assign(b: Builder, cursor: Cursor, value: Value) -> None:
    if not isinstance(cursor.type, Pointer):
        raise b.fail("an array cannot be assigned to")
    address = convert(b, value, cursor.type)
    if cursor.holder is not None:
        memory.note_write(b, cursor.holder)
        address = _lasting(b, address)
    b.emit(ir.Assign([cursor.offset, aim(b, cursor.target, address)]))


def _lasting(b: Builder, address: Address) -> Address:
    """A struct can travel to any function, so a variable that it points into must be one that all can name."""
    if address.region is not None and address.region.variable.is_local:
        _pool(b, [address.region])
    return address


def field_target(b: Builder, struct: Struct, field: Field) -> Target:
    """All structs of one type keep this field's pointers in one region."""
    return b.structs[struct].targets.setdefault(field.name, Target())


def field_offset(b: Builder, struct: Struct, field: Field, value: Value) -> ir.Expression:
    assert isinstance(field.type, Pointer)
    value = memory.address_of(b, value) if field.is_reference else value
    return aim(b, field_target(b, struct, field), _lasting(b, convert(b, value, field.type)))


def member(b: Builder, base: Value, field: Field) -> Value:
    assert isinstance(base.type, Struct) and isinstance(field.type, Pointer)
    target = field_target(b, base.type, field)
    base = memory.settled(b, base) if isinstance(base, Raw) else base
    if isinstance(base, Raw):
        raise b.fail("a struct that holds a pointer cannot lie in a buffer, or be reached through a cast")
    offset = replace(memory.field_of(expressions.read(b, base), field), type=I32)
    if isinstance(base, Typed):
        return Cursor(field.type, target, offset, base.region)
    return Address(field.type, target.region, offset, may_be_null=True)


def same_region(b: Builder, first: Region | None, second: Region | None) -> Region | None:
    """The one region that a pointer into either can point into. The next round lays the two end to end."""
    if first is None or second is None or first is second:
        return first or second
    spaces = {"private" if each.variable.is_local else each.variable.space for each in (first, second)}
    if len(spaces) == 1 and first.positions and second.positions:
        positions = first.positions + second.positions
        if all(b.facts.packed.get(position) == min(positions) for position in positions):
            raise b.fail("this pointer may point into either of two buffers, one of which was passed twice")
        b.facts.packed |= dict.fromkeys(positions, min(positions))
        b.revise()
    elif len(spaces) == 1 and first.members and second.members and not (first.positions or second.positions):
        _pool(b, [first, second])
    else:
        raise b.fail(
            f"this pointer may point into '{first.variable.name}' or into '{second.variable.name}', "
            "which WGSL must hold apart"
        )
    return first


def _pool(b: Builder, regions: list[Region]) -> None:
    members = {key: size for region in regions for key, size in region.members.items()}
    if any(b.facts.pools.get(key) != members for key in members):
        b.facts.pools |= dict.fromkeys(members, members)
        b.revise()


def pooled(b: Builder, key: Hashable, name: str, type_: Type, space: str) -> Raw | None:
    """The variable's place, if it must share an array with others."""
    members = b.facts.pools.get(key)
    if members is None:
        return None
    if layout.size(type_, "c") > members[key]:
        raise b.fail(f"pointers to '{name}' are stored, so it must have one size in every instance of its template")
    element = type_
    while isinstance(element, Array):
        element = element.element
    leader, keys = next(iter(members)), list(members)
    # Each starts where any type may.
    sizes = [round_up(size, 16) for size in members.values()]
    if leader not in b.pools:
        whole = Array(element, ceil_div(sum(sizes), layout.size(element, "c")))
        b.pools[leader] = memory.new_region(b, ("pool", leader), f"{name}_and_others", whole, space)
        b.pools[leader].members = members
    region = b.pools[leader]
    start = constants.integer(sum(sizes[: keys.index(key)]))
    return Raw(type_, region, memory.advance(b, region, memory.ZERO, start, 1))


def operator(b: Builder, symbol: str, left: Value, right: Value) -> Value:
    first, second = memory.as_address(b, left), memory.as_address(b, right)
    if first and not second and symbol in ("+", "-"):
        count = memory.as_index(b, expressions.read(b, right))
        count = count if symbol == "+" else arithmetic.unary(b, "-", arithmetic.convert(b, count, I32))
        return memory.moved(b, first, count)
    if second and not first and symbol == "+":
        return memory.moved(b, second, expressions.read(b, left))
    if symbol not in ("-", *constants.COMPARISONS):
        raise b.fail(f"cannot apply '{symbol}' to {left.type} and {right.type}")
    first, second = convert(b, left, ANY), convert(b, right, ANY)
    # Two buffers may be one array passed twice, which shows only once they share a binding.
    are_buffers = all(each.region and each.region.variable.space == "storage" for each in (first, second))
    if symbol in ("==", "!=") and not are_buffers and (first.region is not second.region or first.region is None):
        differ = arithmetic.binary(b, "|", is_present(b, first), is_present(b, second))
        return differ if symbol == "!=" else arithmetic.negation(b, differ)
    region = same_region(b, first.region, second.region)
    value = arithmetic.binary(b, symbol, offset_of(b, first), offset_of(b, second))
    if symbol != "-" or region is None or (step := layout.size(first.type.target, region.rule)) == region.grain:
        return value
    distance = arithmetic.binary(b, "*", value, constants.integer(region.grain))
    return arithmetic.binary(b, "/", distance, constants.integer(step))
