"""Pointers that are stored, compared, null, or that may point into more than one thing."""

from dataclasses import replace

from wgpuops.translator import ir, layout, types
from wgpuops.translator.lower import arithmetic, constants, memory, regions
from wgpuops.translator.lower.context import Context
from wgpuops.translator.lower.values import Address, Cursor, Raw, Target, Typed, Value
from wgpuops.translator.types import BOOL, I32, Field, Pointer, Struct

# The offset that a null pointer holds.
NULL = constants.integer(-(2**31))
ANY = Pointer(types.AUTO)


def null(type_: Pointer) -> Address:
    return Address(type_, None, NULL, may_be_null=True)


def convert(cx: Context, value: Value, type_: Pointer) -> Address:
    if address := memory.as_address(cx, value):
        return address if type_ == ANY else replace(address, type=type_)
    if isinstance(value, ir.Expression) and constants.known(value) == 0:
        return null(type_)
    raise cx.fail(f"cannot make a pointer from a {value.type}")


def offset_of(cx: Context, address: Address) -> ir.Expression:
    return arithmetic.convert(cx, address.offset, I32)


def is_present(cx: Context, value: Value) -> ir.Expression:
    address = convert(cx, value, ANY)
    if not address.may_be_null:
        return constants.literal(BOOL, True)
    return arithmetic.binary(cx, "!=", offset_of(cx, address), NULL)


def aim(cx: Context, target: Target, address: Address) -> ir.Expression:
    """Notes that a stored pointer may hold this address, and gives what to store."""
    target.region = regions.same_region(cx, target.region, address.region)
    return offset_of(cx, address)


def assign(cx: Context, cursor: Cursor, value: Value) -> None:
    if not isinstance(cursor.type, Pointer):
        raise cx.fail("an array cannot be assigned to")
    address = convert(cx, value, cursor.type)
    if cursor.holder is not None:
        regions.note_write(cx, cursor.holder)
        address = _lasting(cx, address)
    cx.emit(ir.Assign([cursor.offset, aim(cx, cursor.target, address)]))


def _lasting(cx: Context, address: Address) -> Address:
    """A struct can travel to any function, so a variable that it points into must be one that all can name."""
    if address.region is not None and address.region.variable.is_local:
        regions.pool(cx, [address.region])
    return address


def field_target(cx: Context, struct: Struct, field: Field) -> Target:
    """All structs of one type keep this field's pointers in one region."""
    return cx.structs[struct].targets.setdefault(field.name, Target())


def field_offset(cx: Context, struct: Struct, field: Field, value: Value) -> ir.Expression:
    assert isinstance(field.type, Pointer)
    value = memory.address_of(cx, value) if field.is_reference else value
    return aim(cx, field_target(cx, struct, field), _lasting(cx, convert(cx, value, field.type)))


def member(cx: Context, base: Value, field: Field) -> Value:
    assert isinstance(base.type, Struct) and isinstance(field.type, Pointer)
    target = field_target(cx, base.type, field)
    base = memory.settled(cx, base) if isinstance(base, Raw) else base
    if isinstance(base, Raw):
        raise cx.fail("a struct that holds a pointer cannot lie in a buffer, or be reached through a cast")
    offset = replace(regions.field_of(memory.read(cx, base), field), type=I32)
    if isinstance(base, Typed):
        return Cursor(field.type, target, offset, base.region)
    return Address(field.type, target.region, offset, may_be_null=True)


def operator(cx: Context, symbol: str, left: Value, right: Value) -> Value:
    first, second = memory.as_address(cx, left), memory.as_address(cx, right)
    if first and not second and symbol in ("+", "-"):
        count = regions.as_index(cx, memory.read(cx, right))
        count = count if symbol == "+" else arithmetic.unary(cx, "-", arithmetic.convert(cx, count, I32))
        return memory.moved(cx, first, count)
    if second and not first and symbol == "+":
        return memory.moved(cx, second, memory.read(cx, left))
    if symbol not in ("-", *constants.COMPARISONS):
        raise cx.fail(f"cannot apply '{symbol}' to {left.type} and {right.type}")
    first, second = convert(cx, left, ANY), convert(cx, right, ANY)
    # Two buffers may be one array passed twice, which shows only once they share a binding.
    are_buffers = all(each.region and each.region.variable.space == "storage" for each in (first, second))
    if symbol in ("==", "!=") and not are_buffers and (first.region is not second.region or first.region is None):
        differ = arithmetic.binary(cx, "|", is_present(cx, first), is_present(cx, second))
        return differ if symbol == "!=" else arithmetic.negation(cx, differ)
    region = regions.same_region(cx, first.region, second.region)
    value = arithmetic.binary(cx, symbol, offset_of(cx, first), offset_of(cx, second))
    if symbol != "-" or region is None or (step := layout.size(first.type.target, region.rule)) == region.grain:
        return value
    distance = arithmetic.binary(cx, "*", value, constants.integer(region.grain))
    return arithmetic.binary(cx, "/", distance, constants.integer(step))
