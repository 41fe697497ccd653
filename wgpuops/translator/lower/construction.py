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
from wgpuops.translator.lower.context import Context
from wgpuops.translator.lower.scopes import Declared, Scope
from wgpuops.translator.lower.values import Address, Listed, Raw, Texture, Typed, Value
from wgpuops.translator.types import BOOL, Array, Image, Matrix, Pointer, Scalar, Struct, Type, Vector

# Metal's options say how a sampler departs from this: normalised coordinates, clamped to the edge.
_DEFAULT_SAMPLER = constants.unsigned(3)


def coerce(cx: Context, value: Value, type_: Type) -> Value:
    """An implicit conversion."""
    if isinstance(type_, Pointer):
        return pointers.convert(cx, value, type_)
    if isinstance(type_, Image) and isinstance(value, Texture):
        return value
    return to_value(cx, value, type_)


def to_value(cx: Context, value: Value, type_: Type) -> ir.Expression:
    if isinstance(value, Listed):
        return _from_list(cx, value, type_)
    if value.type == type_:
        return memory.read(cx, value)
    if type_ == BOOL and isinstance(value.type, Pointer):
        return expressions.condition_of(cx, value)
    if isinstance(value.type, Struct) and (converted := _user_conversion(cx, value, type_)) is not None:
        return converted
    if isinstance(type_, Struct) and _constructors(cx, type_):
        return _run_constructor(cx, type_, [value])
    if isinstance(type_, Matrix) and isinstance(value.type, Scalar):
        return _matrix(cx, type_, [memory.read(cx, value)])
    if isinstance(type_, Array) and isinstance(value.type, Array) and type_ == replace(value.type, length=None):
        return memory.read(cx, value)
    return arithmetic.convert(cx, memory.read(cx, value), type_)


def _user_conversion(cx: Context, value: Value, type_: Type) -> ir.Expression | None:
    assert isinstance(value.type, Struct)
    candidates = overloads.functions(cx.structs[value.type].scope.members("#conversion"))
    matches = [match for each in candidates if (match := overloads.best(cx, [each], []))]
    exact = [match for match in matches if match.result == type_]
    close = [match for match in matches if isinstance(match.result, Scalar) and isinstance(type_, Scalar)]
    chosen = next(iter(exact + close), None)
    return None if chosen is None else to_value(cx, calls.invoke(cx, chosen, [], value), type_)


def construct(cx: Context, type_: Type, values: Sequence[Value]) -> Value:
    """A cast, or a type's name called as a function."""
    if type_ == types.VOID:
        return calls.NOTHING
    if type_ == types.SAMPLER and not any(each.type in (types.BRACES, type_) for each in values):
        flags: ir.Expression = constants.unsigned(0)
        for each in values:
            flags = arithmetic.binary(cx, "|", flags, to_value(cx, each, types.U32))
        return arithmetic.convert(cx, arithmetic.binary(cx, "^", flags, _DEFAULT_SAMPLER), type_)
    if isinstance(type_, Pointer | Image) and len(values) == 1:
        return coerce(cx, values[0], type_)
    if not values:
        return default(cx, type_) or constants.zero(_concrete(cx, type_))
    is_glsl_aggregate = isinstance(type_, Struct | Array) and not cx.dialect.is_c
    if len(values) == 1 and not is_glsl_aggregate:
        if isinstance(values[0], Listed) or isinstance(values[0].type, Struct) or values[0].type == type_:
            return to_value(cx, values[0], type_)
        if isinstance(values[0].type, Pointer | Array) and isinstance(type_, Scalar | Vector) and type_ != BOOL:
            raise cx.fail("WGSL has no addresses, so a pointer cannot become a number")
    if type_ == BOOL and isinstance(values[0].type, Pointer | Array):
        return pointers.is_present(cx, values[0])
    if isinstance(type_, Struct | Array):
        return _from_list(cx, Listed(types.BRACES, tuple(values), (None,) * len(values)), type_)
    items = [memory.read(cx, each) for each in values]
    if isinstance(type_, Matrix):
        return _matrix(cx, type_, items)
    if isinstance(type_, Vector):
        return _vector(cx, type_, items)
    return arithmetic.convert(cx, vectors.lane(items[-1], 0), type_)


def _concrete(cx: Context, type_: Type) -> Type:
    if isinstance(type_, Pointer | Image | types.Opaque) or (isinstance(type_, Array) and type_.length is None):
        raise cx.fail(f"cannot make a {type_} from nothing")
    return type_


def _vector(cx: Context, type_: Vector, items: list[ir.Expression], pad: bool = False) -> ir.Expression:
    if len(items) == 1 and isinstance(items[0].type, Scalar) and not pad:
        return arithmetic.convert(cx, items[0], type_)
    items = [arithmetic.with_lanes(cx, each, type_.scalar) for each in items]
    if len(items) == 1 and items[0].type == type_:
        return items[0]
    total = sum(types.width_of(each.type) for each in items)
    if total == type_.width <= 4 and any(isinstance(each.type, Vector) for each in items):
        return ir.Construct(type_, tuple(items))
    if total == type_.width and all(types.width_of(each.type) % 4 == 0 for each in items):
        quads = [quad for each in items for quad in (vectors.parts(cx, each) if vectors.is_wide(each.type) else [each])]
        return ir.Construct(type_, tuple(quads))
    lanes = [lane for each in items for lane in vectors.lanes(cx, each)]
    lanes += [constants.zero(type_.scalar)] * (type_.width - len(lanes)) * pad
    if len(lanes) < type_.width or (len(lanes) > type_.width and cx.dialect.has_vector_literals):
        raise cx.fail(f"a {type_} takes {type_.width} values, not {len(lanes)}")
    return vectors.assemble(type_, lanes[: type_.width])


def _matrix(cx: Context, type_: Matrix, items: list[ir.Expression]) -> ir.Expression:
    column = Vector(type_.scalar, type_.rows)
    items = [arithmetic.with_lanes(cx, each, type_.scalar) for each in items]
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
        diagonal = vectors.share(cx, items[0]) if is_scalar else constants.literal(type_.scalar, 1)
        columns = [] if is_scalar else [vectors.lanes(cx, each) for each in vectors.parts(cx, items[0])]
        given = {(c, r): lane for c, each in enumerate(columns) for r, lane in enumerate(each)}
        lanes = [given.get((c, r), diagonal if c == r else constants.zero(type_.scalar)) for c, r in cells]
    else:
        lanes = [lane for each in items for lane in vectors.lanes(cx, each)]
    if len(lanes) != len(cells):
        raise cx.fail(f"a {type_} takes {len(cells)} values, not {len(lanes)}")
    starts = range(0, len(lanes), type_.rows)
    return ir.Construct(type_, tuple(vectors.assemble(column, lanes[i : i + type_.rows]) for i in starts))


def listed(cx: Context, node: syntax.Braces) -> Listed:
    values = expressions.evaluate_all(cx, [x.value if isinstance(x, syntax.Range) else x for x in node.items])
    items: list[tuple[Value, str | None]] = []
    for written, value, designator in zip(node.items, values, node.designators, strict=True):
        count = 1
        if isinstance(written, syntax.Range):
            first, last = (resolve.integer(cx, each, "an index") for each in (written.first, written.last))
            if not len(items) == first <= last < limits.COPIED_SCALARS:
                raise cx.fail("the elements in braces must come in order, with none left out")
            count = last - first + 1
        items += [(value, designator)] * count
    return Listed(types.BRACES, tuple(value for value, _ in items), tuple(name for _, name in items))


def _from_list(cx: Context, braces: Listed, type_: Type) -> ir.Expression:
    items = braces.items
    if isinstance(type_, Struct) and len(items) == 1 and items[0].type == type_:
        return memory.read(cx, items[0])
    if isinstance(type_, Struct) and _constructors(cx, type_):
        return _run_constructor(cx, type_, items)
    if not items:
        return default(cx, type_) or constants.zero(_concrete(cx, type_))
    if isinstance(type_, Vector):
        return _vector(cx, type_, [memory.read(cx, each) for each in items], pad=True)
    if isinstance(type_, Matrix):
        column = Vector(type_.scalar, type_.rows)
        return _matrix(cx, type_, [to_value(cx, x, column if isinstance(x, Listed) else x.type) for x in items])
    if type_ == types.SAMPLER:
        return memory.read(cx, construct(cx, type_, items))
    waiting = deque(zip(braces.designators, items, strict=True))
    value = _fill(cx, waiting, type_) if isinstance(type_, Struct | Array) else _take(cx, waiting, type_)
    if waiting:
        raise cx.fail(f"too many values for a {type_}")
    return value


def _take(cx: Context, waiting: deque[tuple[str | None, Value]], type_: Type) -> ir.Expression:
    """The next item of a list. As in C, an aggregate without braces of its own takes as many as it needs."""
    first = waiting[0][1]
    if isinstance(first, Listed) or first.type == type_:
        return to_value(cx, waiting.popleft()[1], type_)
    if isinstance(type_, Array) or (isinstance(type_, Struct) and type_.fields and not _constructors(cx, type_)):
        return _fill(cx, waiting, type_)
    if isinstance(type_, Vector) and isinstance(first.type, Scalar) and not cx.dialect.has_vector_literals:
        lanes = [memory.read(cx, waiting.popleft()[1]) for _ in range(min(type_.width, len(waiting)))]
        return _vector(cx, type_, lanes, pad=True)
    return to_value(cx, waiting.popleft()[1], type_)


def _fill(cx: Context, waiting: deque[tuple[str | None, Value]], type_: Struct | Array) -> ir.Expression:
    if isinstance(type_, Array):
        items: list[ir.Expression] = []
        while waiting and len(items) != type_.length:
            items.append(_take(cx, waiting, type_.element))
        type_ = Array(type_.element, type_.length or len(items))
        rest = default(cx, type_.element) if len(items) != type_.length else None
        return padded(cx, type_, items, rest or constants.zero(type_.element))
    if type_.overlay:
        place = memory.new_local(cx, (cx.structs[type_].declaration, "initial"), "shared_words", type_, None)
        field = next((each for each in type_.overlay if each.name == waiting[0][0]), type_.overlay[0])
        memory.store(cx, memory.member(cx, place, field), _take(cx, waiting, field.type))
        return memory.load(cx, place)
    given: dict[str, ir.Expression] = {}
    names, position = [field.name for field in type_.fields], 0
    while waiting and (position < len(names) or waiting[0][0] in names):
        if (designator := waiting[0][0]) is not None:
            if designator not in names:
                raise cx.fail(f"{type_} has no member '{designator}'")
            position, waiting[0] = names.index(designator), (None, waiting[0][1])
        field = type_.fields[position]
        if isinstance(field.type, Pointer):
            given[field.name] = pointers.field_offset(cx, type_, field, waiting.popleft()[1])
        else:
            given[field.name] = _take(cx, waiting, field.type)
        position += 1
    return _struct(cx, type_, given) or constants.zero(type_)


def padded(cx: Context, type_: Array, items: list[ir.Expression], rest: ir.Expression) -> ir.Expression:
    if all(map(constants.is_zero, [*items, rest])):
        return constants.zero(type_)
    if (type_.length or 0) > limits.COPIED_SCALARS:
        raise cx.fail(f"this initialiser passes the limit of {limits.COPIED_SCALARS} elements")
    return ir.Construct(type_, (*items, *[rest] * ((type_.length or 0) - len(items))))


def _struct(cx: Context, type_: Struct, given: dict[str, ir.Expression]) -> ir.Expression | None:
    """Members that are not given take their defaults. None if nothing sets any."""
    origin = cx.structs[type_]
    initial = {m.name: m.initial for m in origin.declaration.members if isinstance(m, syntax.Variable)}
    items: list[ir.Expression | None] = []
    earlier = Scope(origin.scope)  # a default may name the members before it
    for field in type_.fields:
        written = initial.get(field.name)
        item = given.get(field.name) or (default(cx, field.type) if written is None else None)
        if item is None and written is not None:
            with cx.within(earlier):
                value = expressions.evaluate(cx, written)
                is_pointer = isinstance(field.type, Pointer)
                item = pointers.field_offset(cx, type_, field, value) if is_pointer else to_value(cx, value, field.type)
        items.append(item)
        if item is not None and isinstance(field.type, Pointer):
            earlier.bind(field.name, Address(field.type, pointers.field_target(cx, type_, field).region, item, True))
        elif item is not None:
            earlier.bind(field.name, item)
    if not any(items):
        return None
    return ir.Construct(type_, tuple(x or constants.zero(f.type) for x, f in zip(items, type_.fields, strict=True)))


def default(cx: Context, type_: Type) -> ir.Expression | None:
    """What a variable starts as when it has no initialiser, if its type says."""
    cx.facts.steps += 1
    if type_ == types.SAMPLER:
        return arithmetic.convert(cx, _DEFAULT_SAMPLER, type_)
    if isinstance(type_, Array) and (item := default(cx, type_.element)) is not None:
        return padded(cx, type_, [], vectors.share(cx, item))
    if not isinstance(type_, Struct) or not cx.dialect.is_cpp:
        return None
    has_default = overloads.best(cx, _constructors(cx, type_), [])
    return _run_constructor(cx, type_, []) if has_default else _struct(cx, type_, {})


def _constructors(cx: Context, type_: Struct) -> list[Declared]:
    found = overloads.functions(cx.structs[type_].scope.members("#constructor"))
    return [each for each in found if isinstance(each.declaration, syntax.Function) and each.declaration.parse_body]


def _run_constructor(cx: Context, type_: Struct, values: Sequence[Value]) -> ir.Expression:
    start = _struct(cx, type_, {})
    if not values and not overloads.best(cx, _constructors(cx, type_), []):
        return start or constants.zero(type_)
    place = memory.new_local(cx, (cx.structs[type_].declaration, "new"), "made", type_, start)
    place.region.variable.temporary = True
    calls.call(cx, type_.name, _constructors(cx, type_), values, None, place)
    return memory.load(cx, place)


def initialise_members(cx: Context, this: Typed | Raw, initialisers: dict[str, list[syntax.Expression]]) -> None:
    assert isinstance(this.type, Struct)
    if unknown := initialisers.keys() - {field.name for field in this.type.fields}:
        raise cx.fail(f"{this.type} has no member '{min(unknown)}'")
    for field in this.type.fields:
        if field.is_reference and len(initialisers.get(field.name, ())) == 1:
            target = memory.address_of(cx, expressions.evaluate(cx, initialisers[field.name][0]))
            expressions.assign(cx, "", pointers.member(cx, this, field), target)
        elif field.name in initialisers:
            value = construct(cx, field.type, expressions.evaluate_all(cx, initialisers[field.name]))
            expressions.assign(cx, "", access.member(cx, this, field.name), value)
