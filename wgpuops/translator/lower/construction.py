"""Makes a value of a wanted type: implicit conversions, casts, constructors and lists in braces."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from wgpuops.translator import ir, limits, types
from wgpuops.translator.front import syntax
from wgpuops.translator.lower import (
    access,
    arithmetic,
    calls,
    constants,
    expressions,
    memory,
    overloads,
    pointers,
    resolve,
    vectors,
)
from wgpuops.translator.lower.builder import Builder
from wgpuops.translator.lower.scopes import Declared, Scope
from wgpuops.translator.lower.values import Address, Listed, Raw, Texture, Typed, Value
from wgpuops.translator.types import BOOL, Array, Image, Matrix, Pointer, Scalar, Struct, Type, Vector

# Metal's options say how a sampler departs from this: normalised coordinates, clamped to the edge.
_DEFAULT_SAMPLER = constants.unsigned(3)


def coerce(b: Builder, value: Value, type_: Type) -> Value:
    """An implicit conversion."""
    if isinstance(type_, Pointer):
        return pointers.convert(b, value, type_)
    if isinstance(type_, Image) and isinstance(value, Texture):
        return value
    return to_value(b, value, type_)


def to_value(b: Builder, value: Value, type_: Type) -> ir.Expression:
    if isinstance(value, Listed):
        return _from_list(b, value, type_)
    if value.type == type_:
        return expressions.read(b, value)
    if type_ == BOOL and isinstance(value.type, Pointer):
        return expressions.condition_of(b, value)
    if isinstance(value.type, Struct) and (converted := _user_conversion(b, value, type_)) is not None:
        return converted
    if isinstance(type_, Struct) and _constructors(b, type_):
        return _run_constructor(b, type_, [value])
    if isinstance(type_, Matrix) and isinstance(value.type, Scalar):
        return _matrix(b, type_, [expressions.read(b, value)])
    if isinstance(type_, Array) and isinstance(value.type, Array) and type_ == replace(value.type, length=None):
        return expressions.read(b, value)
    return arithmetic.convert(b, expressions.read(b, value), type_)


def _user_conversion(b: Builder, value: Value, type_: Type) -> ir.Expression | None:
    assert isinstance(value.type, Struct)
    candidates = overloads.functions(b.structs[value.type].scope.members("#conversion"))
    matches = [match for each in candidates if (match := overloads.best(b, [each], []))]
    exact = [match for match in matches if match.result == type_]
    close = [match for match in matches if isinstance(match.result, Scalar) and isinstance(type_, Scalar)]
    chosen = next(iter(exact + close), None)
    return None if chosen is None else to_value(b, calls.invoke(b, chosen, [], value), type_)


def construct(b: Builder, type_: Type, values: Sequence[Value]) -> Value:
    """A cast, or a type's name called as a function."""
    if type_ == types.VOID:
        return calls.NOTHING
    if type_ == types.SAMPLER and not any(each.type in (types.BRACES, type_) for each in values):
        flags: ir.Expression = constants.unsigned(0)
        for each in values:
            flags = arithmetic.binary(b, "|", flags, to_value(b, each, types.U32))
        return arithmetic.convert(b, arithmetic.binary(b, "^", flags, _DEFAULT_SAMPLER), type_)
    if isinstance(type_, Pointer | Image) and len(values) == 1:
        return coerce(b, values[0], type_)
    if not values:
        return default(b, type_) or constants.zero(_concrete(b, type_))
    is_glsl_aggregate = isinstance(type_, Struct | Array) and b.scope.language == "glsl"
    if len(values) == 1 and not is_glsl_aggregate:
        if isinstance(values[0], Listed) or isinstance(values[0].type, Struct) or values[0].type == type_:
            return to_value(b, values[0], type_)
        if isinstance(values[0].type, Pointer | Array) and isinstance(type_, Scalar | Vector) and type_ != BOOL:
            raise b.fail("WGSL has no addresses, so a pointer cannot become a number")
    if type_ == BOOL and isinstance(values[0].type, Pointer | Array):
        return pointers.is_present(b, values[0])
    if isinstance(type_, Struct | Array):
        return _from_list(b, Listed(types.BRACES, tuple(values), (None,) * len(values)), type_)
    items = [expressions.read(b, each) for each in values]
    if isinstance(type_, Matrix):
        return _matrix(b, type_, items)
    if isinstance(type_, Vector):
        return _vector(b, type_, items)
    return arithmetic.convert(b, vectors.lane(items[-1], 0), type_)


def _concrete(b: Builder, type_: Type) -> Type:
    if isinstance(type_, Pointer | Image | types.Opaque) or (isinstance(type_, Array) and type_.length is None):
        raise b.fail(f"cannot make a {type_} from nothing")
    return type_


def _vector(b: Builder, type_: Vector, items: list[ir.Expression], pad: bool = False) -> ir.Expression:
    if len(items) == 1 and isinstance(items[0].type, Scalar) and not pad:
        return arithmetic.convert(b, items[0], type_)
    items = [arithmetic.with_lanes(b, each, type_.scalar) for each in items]
    if len(items) == 1 and items[0].type == type_:
        return items[0]
    total = sum(types.width_of(each.type) for each in items)
    if total == type_.width <= 4 and any(isinstance(each.type, Vector) for each in items):
        return ir.Construct(type_, tuple(items))
    if total == type_.width and all(types.width_of(each.type) % 4 == 0 for each in items):
        quads = [quad for each in items for quad in (vectors.parts(b, each) if vectors.is_wide(each.type) else [each])]
        return ir.Construct(type_, tuple(quads))
    lanes = [lane for each in items for lane in vectors.lanes(b, each)]
    lanes += [constants.zero(type_.scalar)] * (type_.width - len(lanes)) * pad
    if len(lanes) < type_.width or (len(lanes) > type_.width and b.scope.language == "opencl"):
        raise b.fail(f"a {type_} takes {type_.width} values, not {len(lanes)}")
    return vectors.assemble(type_, lanes[: type_.width])


def _matrix(b: Builder, type_: Matrix, items: list[ir.Expression]) -> ir.Expression:
    column = Vector(type_.scalar, type_.rows)
    items = [arithmetic.with_lanes(b, each, type_.scalar) for each in items]
    if len(items) == 1 and items[0].type == type_:
        return items[0]
    if len(items) == 1 and constants.is_zero(items[0]):
        return constants.zero(type_)
    if [each.type for each in items] == [column] * type_.columns:
        return ir.Construct(type_, tuple(items))
    cells = [(c, r) for c in range(type_.columns) for r in range(type_.rows)]
    if len(items) == 1 and not isinstance(items[0].type, Vector):
        # A scalar fills the diagonal. Another matrix is cropped, or extended with the identity.
        is_scalar = isinstance(items[0].type, Scalar)
        diagonal = vectors.share(b, items[0]) if is_scalar else constants.literal(type_.scalar, 1)
        columns = [] if is_scalar else [vectors.lanes(b, each) for each in vectors.parts(b, items[0])]
        given = {(c, r): lane for c, each in enumerate(columns) for r, lane in enumerate(each)}
        lanes = [given.get((c, r), diagonal if c == r else constants.zero(type_.scalar)) for c, r in cells]
    else:
        lanes = [lane for each in items for lane in vectors.lanes(b, each)]
    if len(lanes) != len(cells):
        raise b.fail(f"a {type_} takes {len(cells)} values, not {len(lanes)}")
    starts = range(0, len(lanes), type_.rows)
    return ir.Construct(type_, tuple(vectors.assemble(column, lanes[i : i + type_.rows]) for i in starts))


def listed(b: Builder, node: syntax.Braces) -> Listed:
    values = expressions.evaluate_all(b, [x.value if isinstance(x, syntax.Range) else x for x in node.items])
    items: list[tuple[Value, str | None]] = []
    for written, value, designator in zip(node.items, values, node.designators, strict=True):
        count = 1
        if isinstance(written, syntax.Range):
            first, last = (resolve.integer(b, each, "an index") for each in (written.first, written.last))
            if not len(items) == first <= last < limits.COPIED_SCALARS:
                raise b.fail("the elements in braces must come in order, with none left out")
            count = last - first + 1
        items += [(value, designator)] * count
    return Listed(types.BRACES, tuple(value for value, _ in items), tuple(name for _, name in items))


def _from_list(b: Builder, braces: Listed, type_: Type) -> ir.Expression:
    items = braces.items
    if isinstance(type_, Struct) and len(items) == 1 and items[0].type == type_:
        return expressions.read(b, items[0])
    if isinstance(type_, Struct) and _constructors(b, type_):
        return _run_constructor(b, type_, items)
    if not items:
        return default(b, type_) or constants.zero(_concrete(b, type_))
    if isinstance(type_, Vector):
        return _vector(b, type_, [expressions.read(b, each) for each in items], pad=True)
    if isinstance(type_, Matrix):
        column = Vector(type_.scalar, type_.rows)
        return _matrix(b, type_, [to_value(b, x, column if isinstance(x, Listed) else x.type) for x in items])
    if type_ == types.SAMPLER:
        return expressions.read(b, construct(b, type_, items))
    waiting = deque(zip(braces.designators, items, strict=True))
    value = _fill(b, waiting, type_) if isinstance(type_, Struct | Array) else _take(b, waiting, type_)
    if waiting:
        raise b.fail(f"too many values for a {type_}")
    return value


def _take(b: Builder, waiting: deque[tuple[str | None, Value]], type_: Type) -> ir.Expression:
    """The next item of a list. As in C, an aggregate without braces of its own takes as many as it needs."""
    first = waiting[0][1]
    if isinstance(first, Listed) or first.type == type_:
        return to_value(b, waiting.popleft()[1], type_)
    if isinstance(type_, Array) or (isinstance(type_, Struct) and type_.fields and not _constructors(b, type_)):
        return _fill(b, waiting, type_)
    if isinstance(type_, Vector) and isinstance(first.type, Scalar) and b.scope.language != "opencl":
        lanes = [expressions.read(b, waiting.popleft()[1]) for _ in range(min(type_.width, len(waiting)))]
        return _vector(b, type_, lanes, pad=True)
    return to_value(b, waiting.popleft()[1], type_)


def _fill(b: Builder, waiting: deque[tuple[str | None, Value]], type_: Struct | Array) -> ir.Expression:
    if isinstance(type_, Array):
        items: list[ir.Expression] = []
        while waiting and len(items) != type_.length:
            items.append(_take(b, waiting, type_.element))
        type_ = Array(type_.element, type_.length or len(items))
        rest = default(b, type_.element) if len(items) != type_.length else None
        return padded(b, type_, items, rest or constants.zero(type_.element))
    if type_.overlay:
        place = memory.new_local(b, (b.structs[type_].declaration, "initial"), "shared_words", type_, None)
        field = next((each for each in type_.overlay if each.name == waiting[0][0]), type_.overlay[0])
        memory.store(b, memory.member(b, place, field), _take(b, waiting, field.type))
        return memory.load(b, place)
    given: dict[str, ir.Expression] = {}
    names, position = [field.name for field in type_.fields], 0
    while waiting and (position < len(names) or waiting[0][0] in names):
        if (designator := waiting[0][0]) is not None:
            if designator not in names:
                raise b.fail(f"{type_} has no member '{designator}'")
            position, waiting[0] = names.index(designator), (None, waiting[0][1])
        field = type_.fields[position]
        if isinstance(field.type, Pointer):
            given[field.name] = pointers.field_offset(b, type_, field, waiting.popleft()[1])
        else:
            given[field.name] = _take(b, waiting, field.type)
        position += 1
    return _struct(b, type_, given) or constants.zero(type_)


def padded(b: Builder, type_: Array, items: list[ir.Expression], rest: ir.Expression) -> ir.Expression:
    if all(map(constants.is_zero, [*items, rest])):
        return constants.zero(type_)
    if (type_.length or 0) > limits.COPIED_SCALARS:
        raise b.fail(f"this initialiser passes the limit of {limits.COPIED_SCALARS} elements")
    return ir.Construct(type_, (*items, *[rest] * ((type_.length or 0) - len(items))))


def _struct(b: Builder, type_: Struct, given: dict[str, ir.Expression]) -> ir.Expression | None:
    """Members that are not given take their defaults. None if nothing sets any."""
    origin = b.structs[type_]
    initial = {m.name: m.initial for m in origin.declaration.members if isinstance(m, syntax.Variable)}
    items: list[ir.Expression | None] = []
    earlier = Scope(origin.scope)  # a default may name the members before it
    for field in type_.fields:
        written = initial.get(field.name)
        item = given.get(field.name) or (default(b, field.type) if written is None else None)
        if item is None and written is not None:
            with b.within(earlier):
                value = expressions.evaluate(b, written)
                is_pointer = isinstance(field.type, Pointer)
                item = pointers.field_offset(b, type_, field, value) if is_pointer else to_value(b, value, field.type)
        items.append(item)
        if item is not None and isinstance(field.type, Pointer):
            earlier.bind(field.name, Address(field.type, pointers.field_target(b, type_, field).region, item, True))
        elif item is not None:
            earlier.bind(field.name, item)
    if not any(items):
        return None
    return ir.Construct(type_, tuple(x or constants.zero(f.type) for x, f in zip(items, type_.fields, strict=True)))


def default(b: Builder, type_: Type) -> ir.Expression | None:
    """What a variable starts as when it has no initialiser, if its type says."""
    b.facts.steps += 1
    if type_ == types.SAMPLER:
        return arithmetic.convert(b, _DEFAULT_SAMPLER, type_)
    if isinstance(type_, Array) and (item := default(b, type_.element)) is not None:
        return padded(b, type_, [], vectors.share(b, item))
    if not isinstance(type_, Struct) or b.scope.language != "metal":
        return None
    has_default = overloads.best(b, _constructors(b, type_), [])
    return _run_constructor(b, type_, []) if has_default else _struct(b, type_, {})


def _constructors(b: Builder, type_: Struct) -> list[Declared]:
    found = overloads.functions(b.structs[type_].scope.members("#constructor"))
    return [each for each in found if isinstance(each.declaration, syntax.Function) and each.declaration.parse_body]


def _run_constructor(b: Builder, type_: Struct, values: Sequence[Value]) -> ir.Expression:
    start = _struct(b, type_, {})
    if not values and not overloads.best(b, _constructors(b, type_), []):
        return start or constants.zero(type_)
    place = memory.new_local(b, (b.structs[type_].declaration, "new"), "made", type_, start)
    place.region.variable.temporary = True
    calls.call(b, type_.name, _constructors(b, type_), values, None, place)
    return memory.load(b, place)


def initialise_members(b: Builder, this: Typed | Raw, initialisers: dict[str, list[syntax.Expression]]) -> None:
    assert isinstance(this.type, Struct)
    if unknown := initialisers.keys() - {field.name for field in this.type.fields}:
        raise b.fail(f"{this.type} has no member '{min(unknown)}'")
    for field in this.type.fields:
        if field.is_reference and len(initialisers.get(field.name, ())) == 1:
            target = memory.address_of(b, expressions.evaluate(b, initialisers[field.name][0]))
            expressions.assign(b, "", pointers.member(b, this, field), target)
        elif field.name in initialisers:
            value = construct(b, field.type, expressions.evaluate_all(b, initialisers[field.name]))
            expressions.assign(b, "", access.member(b, this, field.name), value)
