"""Variables, pointers and the places that they name."""

import math
from collections.abc import Callable, Hashable
from dataclasses import replace

from wgpuops.sizes import ceil_div
from wgpuops.translator import ir, layout, types
from wgpuops.translator.lower import arithmetic, constants, long_integers, pointers, vectors, words
from wgpuops.translator.lower.builder import Builder
from wgpuops.translator.lower.values import Address, Cursor, Lanes, Place, Raw, Region, Typed, Value
from wgpuops.translator.types import I32, U32, Array, Field, Matrix, Pointer, Struct, Type, Vector

ZERO = constants.integer(0)


def new_region(b: Builder, key: Hashable, name: str, type_: Type, space: str, rule: layout.Rule = "c") -> Region:
    """A variable or buffer, held in the form that earlier rounds found it to need."""
    form = b.facts.forms[key]
    if space == "storage" and isinstance(type_, Array) and not form.flat:
        same_stride = layout.stride(type_, rule) == layout.stride(type_, "wgsl")
        form.flat = not (same_stride and layout.same_in_wgsl(type_.element, rule))
    if space == "workgroup" and type_ != types.BOOL and types.BOOL in layout.scalars_in(type_):
        form.flat = True  # wgpu packs booleans a byte apart, and NVIDIA's driver then loses what threads write there
    variable = ir.Variable(name if space == "function" else b.namer.claim(name), type_, space)
    variable.overflows, variable.atomic = form.overflows, form.atomic is not None
    region = Region(variable, type_, form, rule, members={key: layout.size(type_, "c")})
    word = words.word_type(region)
    keeps_vector = space == "function" and isinstance(type_, Vector) and type_.width <= 4 and type_.scalar == word
    if form.flat and not keeps_vector:
        is_sized = not isinstance(type_, Array) or type_.length is not None
        variable.type = Array(word, ceil_div(layout.size(type_, rule), 4) if is_sized else None)
    return region


def whole(region: Region) -> Typed | Raw:
    return Raw(region.type, region, ZERO) if region.form.flat else Typed(region.type, region, ir.name(region.variable))


def new_local(b: Builder, key: Hashable, name: str, type_: Type, value: ir.Expression | None) -> Typed | Raw:
    if place := pointers.pooled(b, key, name, type_, "private"):
        if value is not None:
            store(b, place, value)
        return place
    region = new_region(b, key, name, type_, "function")
    if value is not None:
        _note_overflow(b, region, value)
    long_integers.follow(b, region, value, is_new=True)
    direct = value is not None and region.variable.type == type_
    b.emit(ir.Declare([value] if value is not None and direct else [], variable=region.variable))
    if value is not None and not direct and not constants.is_zero(value):
        store(b, whole(region), value)
    return whole(region)


def flatten(b: Builder, region: Region) -> None:
    if not region.form.flat:
        region.form.flat = True
        b.revise()


def as_index(b: Builder, value: ir.Expression) -> ir.Expression:
    if not isinstance(value.type, types.Scalar) or value.type.kind == "float":
        raise b.fail(f"an index must be an integer, not {value.type}")
    return arithmetic.convert(b, value, U32 if value.type.kind == "uint" else I32)


def add(b: Builder, left: ir.Expression, right: ir.Expression) -> ir.Expression:
    """The sum of two offsets. It stays unsigned only while neither can be negative."""
    if isinstance(left, ir.Literal):
        left, right = right, left
    if isinstance(right, ir.Literal) and right.value == 0:
        return left
    type_ = left.type if left.type == right.type or (isinstance(right, ir.Literal) and right.value > 0) else I32
    left, right = arithmetic.convert(b, left, type_), arithmetic.convert(b, right, type_)
    if isinstance(right, ir.Literal) and right.value < 0:
        return arithmetic.binary(b, "-", left, arithmetic.unary(b, "-", right))
    if isinstance(right, ir.Operator) and right.symbol == "-" and len(right.operands) == 1:
        return arithmetic.binary(b, "-", left, right.operands[0])
    return arithmetic.binary(b, "+", left, right)


def advance(b: Builder, region: Region, offset: ir.Expression, count: ir.Expression, step: int) -> ir.Expression:
    """`offset` moved by `count` things of `step` bytes."""
    count = as_index(b, count)
    number = constants.known(count) if step != region.grain else None
    unit = step if number is None else step * int(number)
    if unit % region.grain:
        flatten(b, region)
        if unit % region.form.grain:
            region.form.grain = math.gcd(region.form.grain, unit)
            b.revise()
    scale = constants.literal(I32, unit // region.grain)
    return add(b, offset, arithmetic.binary(b, "*", count, scale) if number is None else scale)


def moved(b: Builder, address: Address, count: ir.Expression) -> Address:
    if address.region is None:
        return address
    step = layout.size(address.type.target, address.region.rule)
    return replace(address, offset=advance(b, address.region, address.offset, count, step))


def target_of(b: Builder, address: Address) -> Raw:
    if address.region is None:
        raise b.fail("this pointer is null, or has not been assigned yet")
    return Raw(address.type.target, address.region, address.offset)


def address_of(b: Builder, place: Value) -> Address:
    if not isinstance(place, Typed | Raw):
        raise b.fail("cannot take the address of this")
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
        flatten(b, region)
    return Address(pointer, region, ZERO)


def as_address(b: Builder, value: Value) -> Address | None:
    """The pointer that a value is or decays to."""
    if isinstance(value, Cursor):
        if not isinstance(value.type, Pointer):
            raise b.fail("WGSL has no pointers to pointers")
        return Address(value.type, value.target.region, value.offset, may_be_null=True)
    if isinstance(value, Typed | Raw) and isinstance(value.type, Array):
        address = address_of(b, value)
        return replace(address, type=replace(address.type, target=value.type.element))
    return value if isinstance(value, Address) else None


def settled(b: Builder, place: Typed | Raw, is_step: bool = False) -> Typed | Raw:
    """The place as WGSL names it, if the region's own type can. A step may still lead to such a place."""
    region, type_ = place.region, place.type
    if isinstance(place, Typed) or region.form.flat:
        return place
    held, variable = region.type, ir.name(region.variable)

    def is_(other: Type) -> bool:
        return other == type_ and layout.size(other, region.rule) == layout.size(type_, region.rule)

    if is_(held) and place.offset == ZERO:
        return Typed(type_, region, variable)
    if isinstance(held, Array) and is_(held.element):
        return Typed(type_, region, vectors.element(b, variable, place.offset))
    if not (is_step and isinstance(type_, Struct | Array)):
        flatten(b, region)
    return place


def field_of(value: ir.Expression, field: Field) -> ir.Expression:
    assert isinstance(value.type, Struct)
    if isinstance(defined := constants.definition(value), ir.Construct):
        return defined.operands[value.type.fields.index(field)] if defined.operands else constants.zero(field.type)
    return ir.Member(field.type, (value,), field.wgsl_name)


def member(b: Builder, place: Typed | Raw, field: Field) -> Typed | Raw:
    assert isinstance(place.type, Struct)
    struct, region = place.type, place.region
    if field in struct.overlay:
        flatten(b, region)
        return Raw(field.type, region, address_of(b, place).offset)
    place = settled(b, place, is_step=True)
    if isinstance(place, Typed):
        return Typed(field.type, region, field_of(place.reference, field))
    start = layout.offsets(struct, region.rule)[struct.fields.index(field)]
    return Raw(field.type, region, advance(b, region, place.offset, constants.integer(start), 1))


def element(b: Builder, place: Typed | Raw, index: ir.Expression) -> Typed | Raw:
    assert isinstance(place.type, Vector | Matrix | Array)
    region, type_, step = place.region, types.element_of(place.type)[0], layout.stride(place.type, place.region.rule)
    place = settled(b, place, is_step=True)
    if isinstance(place, Typed):
        return Typed(type_, region, vectors.element(b, place.reference, as_index(b, index)))
    return Raw(type_, region, advance(b, region, place.offset, index, step))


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


def load(b: Builder, place: Place) -> ir.Expression:
    if isinstance(place, Lanes):
        return vectors.swizzle(b, load(b, place.vector), place.lanes)
    place = settled(b, place)
    variable = place.region.variable
    variable.read = True
    if isinstance(place.type, types.Opaque) or (isinstance(place.type, Array) and place.type.length is None):
        raise b.fail(f"cannot read a {place.type}")
    if isinstance(place, Typed):
        return place.reference
    if variable.type == place.type and place.offset == ZERO and not variable.atomic:
        return ir.name(variable)
    return words.load(b, place)


def store(b: Builder, place: Place, value: ir.Expression) -> None:
    region = place.vector.region if isinstance(place, Lanes) else place.region
    if not isinstance(place, Lanes):
        place = settled(b, place)
    note_write(b, region)
    _note_overflow(b, region, value)
    if isinstance(place, Typed):
        long_integers.follow(b, region, value, is_new=False)
        assign(b, place.reference, value)
        return
    if (
        isinstance(place, Raw)
        and region.variable.type == place.type
        and place.offset == ZERO
        and not region.form.atomic
    ):
        assign(b, ir.name(region.variable), value)
        return
    if not isinstance(value.type, types.Scalar):  # several writes, none of which may change what a later one reads
        value = vectors.snapshot(b, value) if _may_read(value, region) else value
        place = with_indices(place, lambda x: (vectors.snapshot if _may_read(x, region) else vectors.share)(b, x, "at"))
    if isinstance(place, Raw):
        words.store(b, place, value)
    elif isinstance(place, Lanes):
        for lane, item in zip(place.lanes, vectors.lanes(b, value), strict=True):
            store(b, element(b, place.vector, constants.integer(lane)), item)


def _may_read(value: ir.Expression, region: Region) -> bool:
    return any(
        (isinstance(each, ir.Name) and each.variable is region.variable)
        or (isinstance(each, ir.Call) and isinstance(each.function, ir.Function) and not region.variable.is_local)
        for each in ir.subexpressions([value])
    )


def note_write(b: Builder, region: Region) -> None:
    if region.variable.space == "uniform":
        if region.form.copied:
            raise b.fail("this is constant, and cannot be written")
        region.form.copied = True
        b.revise()
    region.variable.written = True
    b.frame.function.pure &= region.variable.space == "function"


def _note_overflow(b: Builder, region: Region, value: ir.Expression) -> None:
    # A loop's counter stops at a bound that fits.
    counts = b.stepping and isinstance(value, ir.Operator) and value.symbol in ("+", "-")
    fits = all(map(long_integers.fits, value.operands)) if isinstance(value, ir.Operator) and counts else None
    if not region.form.overflows and not (fits or long_integers.fits(value)):
        region.form.overflows = True
        b.revise()


def assign(b: Builder, reference: ir.Expression, value: ir.Expression) -> None:
    variable = ir.root(reference)
    if isinstance(reference, ir.Index) and variable and variable.space not in ("storage", "workgroup"):
        vector, index = reference.operands
        if isinstance(vector.type, Vector) and vector.type.width <= 4:
            # Direct3D's FXC cannot compile a store to a lane that is chosen at run time.
            width = vector.type.width
            numbers = vectors.constant(types.with_scalar(vector.type, arithmetic.scalar_in(b, index)), range(width))
            chosen = arithmetic.binary(b, "==", numbers, index)
            reference, value = vector, vectors.select(b, chosen, vectors.splat(b, value, width), vector)
    b.emit(ir.Assign([reference, value]))
