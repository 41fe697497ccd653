"""Variables, pointers and the places that they name."""

from collections.abc import Callable, Hashable
from dataclasses import replace

from wgpuops.translator import ir, layout, types
from wgpuops.translator.lower import constants, long_integers, regions, vectors, words
from wgpuops.translator.lower.context import Context
from wgpuops.translator.lower.values import Address, Cursor, Lanes, Place, Raw, Region, Typed, Value
from wgpuops.translator.types import Array, Field, Matrix, Pointer, Struct, Type, Vector


def new_local(cx: Context, key: Hashable, name: str, type_: Type, value: ir.Expression | None) -> Typed | Raw:
    if place := regions.pooled(cx, key, name, type_, "private"):
        if value is not None:
            store(cx, place, value)
        return place
    region = regions.new_region(cx, key, name, type_, "function")
    if value is not None:
        _note_overflow(cx, region, value)
    long_integers.follow(cx, region, value, is_new=True)
    direct = value is not None and region.variable.type == type_
    cx.emit(ir.Declare([value] if value is not None and direct else [], variable=region.variable))
    if value is not None and not direct and not constants.is_zero(value):
        store(cx, regions.whole(region), value)
    return regions.whole(region)


def moved(cx: Context, address: Address, count: ir.Expression) -> Address:
    if address.region is None:
        return address
    step = layout.size(address.type.target, address.region.rule)
    return replace(address, offset=regions.advance(cx, address.region, address.offset, count, step))


def target_of(cx: Context, address: Address) -> Raw:
    if address.region is None:
        raise cx.fail("this pointer is null, or has not been assigned yet")
    return Raw(address.type.target, address.region, address.offset)


def address_of(cx: Context, place: Value) -> Address:
    if not isinstance(place, Typed | Raw):
        raise cx.fail("cannot take the address of this")
    region = place.region
    space = {"storage": "device", "uniform": "constant", "workgroup": "workgroup"}.get(region.variable.space, "thread")
    pointer = Pointer(place.type, space)
    if isinstance(place, Raw):
        return Address(pointer, region, place.offset)
    reference = place.reference
    if (
        isinstance(reference, ir.Index)
        and isinstance(reference.operands[0], ir.Name)
        and isinstance(region.type, Array)
    ):
        return Address(pointer, region, reference.operands[1])
    if not isinstance(reference, ir.Name):
        regions.flatten(cx, region)
    return Address(pointer, region, regions.ZERO)


def as_address(cx: Context, value: Value) -> Address | None:
    """The pointer that a value is or decays to."""
    if isinstance(value, Cursor):
        if not isinstance(value.type, Pointer):
            raise cx.fail("WGSL has no pointers to pointers")
        return Address(value.type, value.target.region, value.offset, may_be_null=True)
    if isinstance(value, Typed | Raw) and isinstance(value.type, Array):
        address = address_of(cx, value)
        return replace(address, type=replace(address.type, target=value.type.element))
    return value if isinstance(value, Address) else None


def settled(cx: Context, place: Typed | Raw, is_step: bool = False) -> Typed | Raw:
    """The place as WGSL names it, if the region's own type can. A step may still lead to such a place."""
    region, type_ = place.region, place.type
    if isinstance(place, Typed) or region.form.flat:
        return place
    held, variable = region.type, ir.name(region.variable)

    def is_(other: Type) -> bool:
        return other == type_ and layout.size(other, region.rule) == layout.size(type_, region.rule)

    if is_(held) and place.offset == regions.ZERO:
        return Typed(type_, region, variable)
    if isinstance(held, Array) and is_(held.element):
        return Typed(type_, region, vectors.element(cx, variable, place.offset))
    if not (is_step and isinstance(type_, Struct | Array)):
        regions.flatten(cx, region)
    return place


def member(cx: Context, place: Typed | Raw, field: Field) -> Typed | Raw:
    assert isinstance(place.type, Struct)
    struct, region = place.type, place.region
    if field in struct.overlay:
        regions.flatten(cx, region)
        return Raw(field.type, region, address_of(cx, place).offset)
    place = settled(cx, place, is_step=True)
    if isinstance(place, Typed):
        return Typed(field.type, region, regions.field_of(place.reference, field))
    start = layout.offsets(struct, region.rule)[struct.fields.index(field)]
    return Raw(field.type, region, regions.advance(cx, region, place.offset, constants.integer(start), 1))


def element(cx: Context, place: Typed | Raw, index: ir.Expression) -> Typed | Raw:
    assert isinstance(place.type, Vector | Matrix | Array)
    region, type_, step = place.region, types.element_of(place.type)[0], layout.stride(place.type, place.region.rule)
    place = settled(cx, place, is_step=True)
    if isinstance(place, Typed):
        return Typed(type_, region, vectors.element(cx, place.reference, regions.as_index(cx, index)))
    return Raw(type_, region, regions.advance(cx, region, place.offset, index, step))


def with_indices(place: Place, change: Callable[[ir.Expression], ir.Expression]) -> Place:
    """The place with each of its run-time indices changed."""

    def rebuilt(reference: ir.Expression) -> ir.Expression:
        if not isinstance(reference, ir.Member | ir.Index):
            return reference
        base, *index = reference.operands
        return replace(reference, operands=(rebuilt(base), *map(change, index)))

    if isinstance(place, Lanes):
        vector = with_indices(place.vector, change)
        assert not isinstance(vector, Lanes)
        return replace(place, vector=vector)
    if isinstance(place, Raw):
        return replace(place, offset=change(place.offset))
    return replace(place, reference=rebuilt(place.reference))


def load(cx: Context, place: Place) -> ir.Expression:
    if isinstance(place, Lanes):
        return vectors.swizzle(cx, load(cx, place.vector), place.lanes)
    place = settled(cx, place)
    variable = place.region.variable
    variable.read = True
    if isinstance(place.type, types.Opaque) or (isinstance(place.type, Array) and place.type.length is None):
        raise cx.fail(f"cannot read a {place.type}")
    if isinstance(place, Typed):
        return place.reference
    if variable.type == place.type and place.offset == regions.ZERO and not variable.atomic:
        return ir.name(variable)
    return words.load(cx, place)


def store(cx: Context, place: Place, value: ir.Expression) -> None:
    region = place.vector.region if isinstance(place, Lanes) else place.region
    if not isinstance(place, Lanes):
        place = settled(cx, place)
    regions.note_write(cx, region)
    _note_overflow(cx, region, value)
    if isinstance(place, Typed):
        long_integers.follow(cx, region, value, is_new=False)
        regions.assign(cx, place.reference, value)
        return
    if (
        isinstance(place, Raw)
        and region.variable.type == place.type
        and place.offset == regions.ZERO
        and not region.form.atomic
    ):
        regions.assign(cx, ir.name(region.variable), value)
        return
    if not isinstance(value.type, types.Scalar):  # several writes, none of which may change what a later one reads
        value = vectors.snapshot(cx, value) if _may_read(value, region) else value
        place = with_indices(
            place, lambda x: (vectors.snapshot if _may_read(x, region) else vectors.share)(cx, x, "at")
        )
    if isinstance(place, Raw):
        words.store(cx, place, value)
    elif isinstance(place, Lanes):
        for lane, item in zip(place.lanes, vectors.lanes(cx, value), strict=True):
            store(cx, element(cx, place.vector, constants.integer(lane)), item)


def _may_read(value: ir.Expression, region: Region) -> bool:
    return any(
        (isinstance(each, ir.Name) and each.variable is region.variable)
        or (isinstance(each, ir.Call) and isinstance(each.function, ir.Function) and not region.variable.is_local)
        for each in ir.subexpressions([value])
    )


def _note_overflow(cx: Context, region: Region, value: ir.Expression) -> None:
    # A loop's counter stops at a bound that fits.
    counts = cx.stepping and isinstance(value, ir.Operator) and value.symbol in ("+", "-")
    fits = all(map(long_integers.fits, value.operands)) if isinstance(value, ir.Operator) and counts else None
    if not region.form.overflows and not (fits or long_integers.fits(value)):
        region.form.overflows = True
        cx.revise()


def read(cx: Context, value: Value) -> ir.Expression:
    if isinstance(value, Place):
        return load(cx, value)
    if not isinstance(value, ir.Expression) or value.type == types.VOID:
        raise cx.fail(f"expected a value, but this is a {value.type}")
    return value
