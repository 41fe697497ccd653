"""Structs, their members and bases, and enumerations."""

from collections.abc import Sequence
from dataclasses import replace

from wgpuops.sizes import round_up
from wgpuops.translator import ir, layout, types
from wgpuops.translator.errors import TranslationError
from wgpuops.translator.front import syntax
from wgpuops.translator.lower import arithmetic, constants, deduction, resolve, templates
from wgpuops.translator.lower.context import Class, Context
from wgpuops.translator.lower.scopes import Declared, Dependent, Entity, Scope, functions_in
from wgpuops.translator.names import KEYWORDS, Namer
from wgpuops.translator.types import (
    I32,
    I64,
    U32,
    U64,
    Array,
    Enum,
    Field,
    Image,
    Matrix,
    Pointer,
    Qualifiers,
    Reference,
    Scalar,
    Struct,
    Type,
)


def struct(cx: Context, declared: Declared, arguments: tuple[Entity, ...]) -> Type:
    """Naming an instance of a template does not instantiate it yet."""
    if any(map(resolve.is_dependent, deduction.flattened(arguments))):
        return Dependent(declared.declaration.name, declared, arguments)
    key = (declared, "struct", arguments)
    if key not in cx.known.results:
        cx.known.results[key] = made = Struct(declared.declaration.name or "Anonymous")
        cx.known.classes[made] = Class(declared, arguments)
    found: Struct = cx.known.results[key]
    return found


def members(cx: Context, type_: Struct) -> Scope:
    origin = cx.known.classes[type_]
    if origin.scope is None:
        complete(cx, type_)
    assert origin.scope is not None
    return origin.scope


def complete(cx: Context, type_: Struct, is_needed: bool = True) -> None:
    origin = cx.known.classes[type_]
    if origin.is_complete or (origin.scope is not None and not is_needed):
        return
    chosen, outer = templates.specialised(cx, origin.declared, origin.arguments)
    record = chosen.declaration
    assert isinstance(record, syntax.Record)
    if record.members is None:
        if is_needed:
            raise cx.mismatch(f"'{type_}' is declared but never defined")
        return
    with cx.resolving(type_, f"'{type_}' is defined in terms of itself"), cx.within(Scope(outer)) as scope:
        origin.declaration, origin.scope, scope.struct, scope.this = record, scope, type_, None
        try:
            _define(cx, type_, record, origin)
        except BaseException:
            origin.scope, origin.is_complete, type_.fields, type_.overlay = None, False, [], []
            raise


def _define(cx: Context, type_: Struct, record: syntax.Record, origin: Class) -> None:
    scope, namer, own = cx.scope, Namer(KEYWORDS), record.members or []
    type_.packed, type_.alignment = "packed" in record.attributes, cx.attribute(record.attributes, "aligned") or 0
    if record.base is not None:
        base = resolve.complete(cx, types.split(resolve.named_type(cx, record.base))[0])
        if not isinstance(base, Struct) or base.overlay:
            raise cx.fail(f"a {base} cannot be a base class")
        origin.base, scope.base = base, members(cx, base)
        templated = (each.search(name)[1] for each in [scope] for name in syntax.names_in(record.base))
        scope.hides_base = any(each.arguments for each in templated)
        type_.alignment = max(type_.alignment, base.alignment)
        if base.fields:
            type_.fields.append(Field(base.name, base, namer.claim("base"), is_base=True))
    scope.declare(own)
    if record.name:
        scope.bind(record.name, type_)
    fields = [_field(cx, each, namer) for each in own if isinstance(each, syntax.Variable) and is_field(each)]
    if fields and origin.base and not origin.base.fields and _starts_with(cx, fields[0].type, origin.base):
        fields[0] = replace(fields[0], offset=1)  # two objects of one type cannot share an address
    type_.fields += fields
    type_.is_vector = "vector" in record.attributes
    type_.is_plain_data = origin.base is None and not any(_is_not_plain(each) for each in own)
    type_.is_plain_data &= all(_is_plain_data(each.type) and not each.is_reference for each in fields)
    if record.union and fields:
        type_.overlay = fields
        alignments = [layout.field_alignment(type_, each, "c") for each in fields]
        type_.alignment = max(type_.alignment, *alignments)
        size = round_up(max(layout.size(each.type, "c") for each in fields), type_.alignment)
        unit = types.integer(8 * min(type_.alignment, 4), signed=False)
        type_.fields = [Field("words", Array(unit, size * 8 // unit.bits), "words")]
    origin.is_complete = True
    for each in own:
        if isinstance(each, syntax.StaticAssert):
            check(cx, each)


def _starts_with(cx: Context, type_: Type, empty: Struct) -> bool:
    while isinstance(type_, Array):
        type_ = type_.element
    if not isinstance(type_, Struct):
        return False
    shares = any(distance(cx, type_, each) is not None for each in lineage(cx, empty))
    return shares or (bool(type_.fields) and _starts_with(cx, type_.fields[0].type, empty))


def _is_not_plain(member: syntax.Declaration) -> bool:
    if isinstance(member, syntax.Variable) and is_field(member):
        return member.initial is not None or "public" not in member.qualifiers
    return member.name in ("#constructor", "#destructor", "operator=")


def _is_plain_data(type_: Type) -> bool:
    return _is_plain_data(type_.element) if isinstance(type_, Array) else getattr(type_, "is_plain_data", True)


def check(cx: Context, assertion: syntax.StaticAssert) -> None:
    """One that cannot be worked out here changes no result."""
    try:
        holds = cx.constant(assertion.condition, "a static_assert").value
    except TranslationError:
        return
    if not holds:
        raise assertion.at.error(": ".join(filter(None, ["this static_assert fails", assertion.message])))


def is_field(declaration: syntax.Declaration) -> bool:
    return isinstance(declaration, syntax.Variable) and "static" not in declaration.qualifiers


def _field(cx: Context, member: syntax.Variable, namer: Namer) -> Field:
    written = resolve.declared_type(cx, member.type)
    (type_, qualifiers), attributes = types.split(written), member.attributes
    name = namer.claim(member.name or "unnamed")
    cx.visit(member)
    if isinstance(written, Reference):
        return Field(member.name, resolve.complete(cx, Pointer(type_, qualifiers)), name, is_reference=True)
    is_closure = isinstance(type_, Struct) and type_.name == "lambda"
    if isinstance(type_, Image | types.Opaque) or is_closure:
        raise cx.fail("a struct cannot hold an image or a function")
    type_ = resolve.complete(cx, type_)
    if order := {"row_major", "column_major"} & attributes.keys():
        type_ = ordered(cx, type_, "row_major" in order)
    return Field(
        member.name,
        type_,
        name,
        cx.attribute(attributes, "aligned") or cx.attribute(attributes, "align") or 0,
        cx.attribute(attributes, "offset"),
        packed="packed" in attributes,
        qualifiers=Qualifiers(space="mutable") if "mutable" in member.qualifiers else qualifiers,
        comment=member.comment,
    )


def ordered(cx: Context, type_: Type, row_major: bool) -> Type:
    """As it lies in a GLSL block that has this order of matrices. A member's own order wins."""
    if isinstance(type_, Matrix):
        return replace(type_, row_major=row_major)
    if isinstance(type_, Array):
        return replace(type_, element=ordered(cx, type_.element, row_major))
    if not isinstance(type_, Struct) or not row_major:
        return type_
    origin = cx.known.classes[type_]
    written = origin.declaration.members or [] if origin.declaration else []
    kept = {each.name for each in written if "column_major" in each.attributes}
    fields = [x if x.name in kept else replace(x, type=ordered(cx, x.type, row_major)) for x in type_.fields]
    if all(new.type is old.type for new, old in zip(fields, type_.fields, strict=True)):
        return type_
    cx.known.classes[variant := replace(type_, fields=fields)] = origin
    return variant


def stands_for_heir(cx: Context, base: Type) -> bool:
    """As in `struct D : B<D>`. Such a base keeps its address even if it is empty, since it is cast back to its heir."""
    arguments = cx.known.classes[base].arguments if base in cx.known.classes and isinstance(base, Struct) else ()
    return any(isinstance(each, Struct) and each.fields and distance(cx, each, base) for each in arguments)


def lineage(cx: Context, type_: Struct) -> list[Struct]:
    """The struct, then its bases."""
    complete(cx, type_, is_needed=False)
    base = cx.known.classes[type_].base
    return [type_, *(lineage(cx, base) if base else ())]


def distance(cx: Context, derived: Type, base: Type) -> int | None:
    """How many steps of inheritance lead from one to the other, if any do."""
    if derived == base:
        return 0
    found = lineage(cx, derived) if isinstance(derived, Struct) and isinstance(base, Struct) else []
    return next((steps for steps, each in enumerate(found) if each is base), None)


def check_access(cx: Context, found: Sequence[Entity]) -> None:
    """Functions are checked once one has been chosen. A class with friends is taken to have let this code in."""
    for each in found:
        if isinstance(each, Declared) and each.scope.struct and (len(found) == 1 or not functions_in([each])):
            qualifiers, owner = each.declaration.qualifiers, each.scope.struct
            if "private" in qualifiers or "protected" in qualifiers:
                inside = [scope.struct for scope in cx.scope.chain() if scope.struct]
                derives = "protected" in qualifiers and any(distance(cx, x, owner) for x in inside)
                if owner not in inside and not derives and not any(x.startswith("friend") for x in each.scope.names):
                    raise cx.mismatch(f"'{each.declaration.name.lstrip('#')}' is not a public member of {owner}")


def enumeration(cx: Context, declared: Declared) -> Scalar:
    """In C, and in the library, an enum is just its underlying type."""
    declaration = declared.declaration
    assert isinstance(declaration, syntax.Enumeration)
    if (declared, "enum") in cx.known.results:
        found: Scalar = cx.known.results[declared, "enum"]
        return found
    scope, is_scoped = Scope(declared.scope), "scoped" in declaration.qualifiers
    scope.declare(declaration.members)
    with cx.resolving(declared, f"'{declaration.name}' is defined in terms of itself"), cx.within(scope):
        fixed = resolve.type_of(cx, declaration.underlying) if declaration.underlying else I32 if is_scoped else None
        if fixed is not None and not (isinstance(fixed, Scalar) and fixed.kind != "float"):
            raise cx.fail(f"an enum cannot be held in a {fixed}")
        values: list[int] = []
        for member in declaration.members:
            base = cx.constant(member.base, "an enumerator") if member.base else constants.integer(0)
            values.append(int(base.value) + member.step)
            if fixed is not None and constants.literal(fixed, values[-1]).value != values[-1]:
                raise cx.fail(f"'{member.name}' does not fit in {fixed}")
            held = fixed or (base.type if not member.step and isinstance(base.type, Scalar) else _holding(values[-1:]))
            # Until the list ends, an enumerator has the type of its own value.
            cx.known.results[declared.scope, member] = ir.Literal(held, values[-1])
    promoted = _holding(values) if fixed is None else arithmetic.promoted(cx, fixed)
    assert isinstance(promoted, Scalar)
    underlying = fixed or types.integer(promoted.bits, signed=min(values, default=0) < 0)
    promotions: tuple[Scalar, ...] = () if is_scoped else (fixed or promoted, promoted)
    if declared.scope.in_library and not is_scoped:
        promotions, underlying = (I32,), I32
    type_: Scalar = Enum(declaration.name or "enum", underlying.kind, underlying.bits, promotions)
    type_ = type_ if declared.scope.dialect.is_cpp else underlying
    for member, value in zip(declaration.members, values, strict=True):
        held = type_ if declared.scope.dialect.is_cpp else I32 if -(2**31) <= value < 2**31 else underlying
        cx.known.results[declared.scope, member] = ir.Literal(held, value)
    cx.known.results[declared, "enum"], cx.known.results[type_] = type_, scope
    return type_


def _holding(values: Sequence[int]) -> Scalar:
    fits = (s for s in (I32, U32, I64) if all(types.range_of(s)[0] <= x <= types.range_of(s)[1] for x in values))
    return next(fits, U64)


def enumerator(cx: Context, declared: Declared) -> ir.Literal:
    member = declared.declaration
    assert isinstance(member, syntax.Enumerator)
    home = next(each for each in declared.scope.chain() if member.enumeration in each.records)
    if (home, member) not in cx.known.results or home.records[member.enumeration] not in cx.in_progress:
        enumeration(cx, home.records[member.enumeration])
    value: ir.Literal = cx.known.results[home, member]
    return value if home.in_library else constants.named(value, member.name)
