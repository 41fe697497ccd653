"""Finds the functions that a call or an operator may mean."""

from collections.abc import Sequence
from dataclasses import replace

from wgpuops.translator import ir, types
from wgpuops.translator.front import syntax
from wgpuops.translator.lower import (
    access,
    arithmetic,
    classes,
    constants,
    construction,
    conversions,
    expressions,
    functions,
    intrinsics,
    memory,
    resolve,
    selection,
)
from wgpuops.translator.lower.context import Context
from wgpuops.translator.lower.scopes import END, Declared, Entity, Match, Overloads, Pack, Scope, functions_in
from wgpuops.translator.lower.values import FunctionValue, Texture, Value
from wgpuops.translator.types import (
    BOOL,
    F32,
    I32,
    U64,
    Array,
    Enum,
    Matrix,
    Pointer,
    Qualified,
    Reference,
    Scalar,
    Struct,
    Type,
    Vector,
)


def library(cx: Context, name: str, *arguments: Value, given: list[Entity] | None = None) -> ir.Expression:
    """Calls a function of the standard library."""
    with cx.within(cx.standard):
        return memory.read(cx, call(cx, name, functions_in(cx.standard.find(name)), arguments, given))


def call(
    cx: Context,
    name: str,
    candidates: Sequence[Declared],
    arguments: Sequence[Value],
    given: list[Entity] | None = None,
    this: Value | None = None,
) -> Value:
    match = selection.choose(cx, candidates, arguments, given, this)
    if match is None and candidates and candidates[0].scope.in_library and not cx.scope.in_library:
        converted = [_arithmetic_operand(cx, x, F32) if isinstance(x.type, Struct) else x for x in arguments]
        match, arguments = selection.choose(cx, candidates, converted, given, this), converted
    if match is None:
        raise cx.mismatch(f"no '{name.lstrip('#')}' takes {selection.listing(arguments)}")
    if this is None and selection.is_method(match.declared) and not cx.unevaluated:
        raise cx.mismatch(f"'{name}' needs an object")
    return functions.invoke(cx, match, arguments, this)


def methods(cx: Context, type_: Type, name: str) -> list[Declared]:
    found = classes.members(cx, type_).members(name) if isinstance(type_, Struct) else []
    return functions_in(resolve.checked(cx, found))


def _associated(cx: Context, entity: Entity, found: dict[Scope, None]) -> None:
    """The classes and namespaces in which a call with such an argument also looks."""
    if isinstance(entity, Struct):
        for each in classes.lineage(cx, entity):
            origin = cx.known.classes[each]
            if origin.scope not in found:
                found |= dict.fromkeys(filter(None, [origin.scope, _namespace(origin.declared.scope)]))
                if origin.scope and origin.scope.in_library and cx.language.exports:
                    found[cx.global_scope] = None
                _associated(cx, Pack(origin.arguments), found)
    elif isinstance(entity, Enum):
        found[_namespace(cx.known.results[entity])] = None
    elif isinstance(entity, Pack):
        for item in entity.items:
            _associated(cx, item, found)
    elif isinstance(entity, Pointer | Reference | Qualified | Array):
        _associated(
            cx,
            entity.element if isinstance(entity, Array) else getattr(entity, "target", None) or types.split(entity)[0],
            found,
        )


def _namespace(scope: Scope) -> Scope:
    return next((each for each in scope.chain() if each.is_namespace), scope)


def _by_arguments(cx: Context, name: str, arguments: Sequence[Value]) -> list[Declared]:
    """In a template, a function of one of its arguments' classes may be declared after the call."""
    homes: dict[Scope, None] = {}
    _associated(cx, Pack(tuple(each.type for each in arguments)), homes)
    if not homes or not cx.dialect.is_cpp:
        return []
    late: dict[Scope, None] = {}
    _associated(cx, Pack(tuple(each for scope in cx.scope.chain() for each in scope.arguments)), late)
    templated = {x.struct for x in cx.scope.chain() if x.struct and any(y.arguments for y in x.chain())}
    own = {each.type for each in arguments if isinstance(each.type, Struct)}
    is_dependent = not late.keys().isdisjoint(x for x in homes if x.struct or not any(y.struct for y in homes))
    is_dependent |= bool(own & templated) or (
        any(x.arguments for x in cx.scope.chain()) and any(cx.known.classes[x].arguments for x in own)
    )
    position = END if is_dependent else cx.at.index
    found = [x for home in homes for x in (home.own(f"friend {name}") if home.struct else home.own(name, position))]
    return functions_in(resolve.checked(cx, found))


def user_operator(cx: Context, symbol: str, operands: Sequence[Value]) -> Value | None:
    """The result of an overloaded operator, if one is better for these operands than the language's own."""
    if not any(isinstance(each.type, Struct | Enum) for each in operands) or not cx.dialect.is_cpp:
        return None
    name, first = f"operator{symbol}", operands[0]
    members = methods(cx, first.type, name)
    if symbol in ("=", "[]", "()", "->"):
        match = selection.choose(cx, members, operands[1:], this=first) if members else None
        if symbol == "=" and (match is None or not _beats_implicit_assignment(cx, match, operands)):
            return None
        return None if match is None else functions.invoke(cx, match, operands[1:], first)
    scope = cx.scope
    while (found := scope.search(name, cx.at.index))[1].struct and found[1].parent:
        scope = found[1].parent
    free = tuple(dict.fromkeys([*functions_in(resolve.checked(cx, found[0])), *_by_arguments(cx, name, operands)]))
    if not members and not free:
        return None
    match = selection.remembered(
        cx, (symbol, *members, *free), operands, lambda: _best_operator(cx, symbol, members, free, operands)
    )
    if match is None:
        return None
    return (
        functions.invoke(cx, match, operands[1:], first)
        if selection.is_method(match.declared)
        else functions.invoke(cx, match, operands)
    )


def _beats_implicit_assignment(cx: Context, match: Match, operands: Sequence[Value]) -> bool:
    target, value = operands
    if "defaulted" in match.declaration.qualifiers:
        return False
    own, is_lvalue = match.declared.scope.struct is target.type, conversions.is_lvalue(value)
    copies = types.split(match.parameters[0])[0] is target.type and not match.declaration.template
    conversion = conversions.implicit(cx, value, match.parameters[0])
    implicit = conversions.implicit(
        cx,
        value,
        Reference(
            target.type, types.Qualifiers(is_lvalue, space=types.split(match.parameters[0])[1].space), not is_lvalue
        ),
    )
    return own and (copies or not implicit or not conversion or conversions.compare(conversion, implicit) < 0)


def _best_operator(
    cx: Context, symbol: str, members: Sequence[Declared], free: Sequence[Declared], operands: Sequence[Value]
) -> Match | None:
    options = selection.viable(cx, members, operands[1:], this=operands[0])
    options += [replace(each, conversions=each.conversions[1:]) for each in selection.viable(cx, free, operands)]
    if not options:
        return None
    chosen = selection.best(cx, options)
    builtin = [_builtin_conversion(cx, each) for each in operands]
    if all(builtin) and symbol not in (",", "++", "--") and (symbol[-1] != "=" or symbol in constants.COMPARISONS):
        rival = selection.Option(options[0].match, builtin)
        if all(selection.order(rival, each) < 0 for each in options):
            return None
        chosen = chosen if chosen and selection.order(chosen, rival) <= 0 else None
    if chosen is None:
        raise cx.mismatch(f"'{symbol}' is ambiguous for {selection.listing(operands)}")
    return chosen.match


def _to_numbers(cx: Context, value: Value) -> list[Match]:
    """The conversion functions that make an object an operand of the language's own operators."""
    own = selection.conversion_functions(cx, value.type) if isinstance(value.type, Struct) else []
    plain = [each for each in own if not each.declaration.template and "explicit" not in each.declaration.qualifiers]
    found = [each.match for each in selection.viable(cx, plain, [], this=value)]
    return [each for each in found if isinstance(types.split(each.result)[0], Scalar | Pointer)]


def _builtin_conversion(cx: Context, value: Value) -> "conversions.Conversion | None":
    if isinstance(value.type, Struct):
        return conversions.Conversion(conversions.Rank.USER) if _to_numbers(cx, value) else None
    if not isinstance(value.type, Scalar) or (isinstance(value.type, Enum) and not value.type.promotions):
        return None
    return conversions.standard_conversion(cx, value, arithmetic.promoted(cx, value.type))


def _arithmetic_operand(cx: Context, value: Value, other: Type) -> Value:
    results = {types.split(each.result)[0] for each in _to_numbers(cx, value)}
    if len(results) > 1:
        raise cx.mismatch(f"a {value.type} converts to more than one kind of number, so this is ambiguous")
    if not results and isinstance(other, Struct):
        raise cx.mismatch(f"no operator takes a {value.type} here")
    return construction.coerce(cx, value, results.pop() if results else other)


def operand(cx: Context, value: Value, other: Type = I32) -> Value:
    """An operand of one of the language's own operators."""
    return _arithmetic_operand(cx, value, other) if isinstance(value.type, Struct) else value


def evaluate_call(cx: Context, node: syntax.Call) -> Value:
    callee = node.callee
    if isinstance(callee, syntax.Member):
        this = cx.evaluate(callee.base)
        name = callee.name
        found = functions_in(resolve.lookup(cx, name)) if name.qualifier else methods(cx, this.type, name.text)
        if found or not isinstance(this.type, Struct) or name.text == "#length":
            this, *arguments = expressions.evaluate_all(cx, node.arguments, [this])
            cx.visit(callee)
            if found:
                return call(cx, name.text, found, arguments, resolve.template_arguments(cx, name), this)
            return _builtin_method(cx, this, name.text, arguments)
        return _call_object(cx, node, access.member(cx, this, name.text))
    if isinstance(callee, syntax.Name):
        entities = resolve.lookup(cx, callee)
        if not entities and callee.text in cx.dialect.refused:
            raise resolve.unknown(cx, callee, "function")
        if entities and isinstance(entities[0], Overloads):
            return _named_call(cx, node, callee, list(entities[0].candidates), entities[0].given)
        if resolve.names_type(cx, callee):
            return cx.evaluate(syntax.Cast(node.at, syntax.NamedType(callee.at, callee), node.arguments))
        if not entities or (isinstance(entities[0], Declared) and functions_in(entities)):
            return _named_call(cx, node, callee, functions_in(entities))
    return _call_object(cx, node, cx.evaluate(callee))


def _call_object(cx: Context, node: syntax.Call, callee: Value) -> Value:
    callee, *arguments = expressions.evaluate_all(cx, node.arguments, [callee])
    cx.visit(node)
    if isinstance(callee, FunctionValue):
        assert isinstance(callee.match, Match)
        if not len(arguments) == len(callee.match.parameters):
            raise cx.mismatch(f"this function does not take {selection.listing(arguments)}")
        return functions.invoke(cx, callee.match, arguments)
    if (result := user_operator(cx, "()", [callee, *arguments])) is None:
        raise cx.mismatch(f"a {callee.type} cannot be called with {selection.listing(arguments)}")
    return result


def _builtin_method(cx: Context, this: Value, name: str, arguments: Sequence[Value]) -> Value:
    if name in ("length", "#length", "size") and isinstance(this.type, Vector | Matrix | Array):
        count = types.element_of(this.type)[1]
        return (
            intrinsics.run_time_length(cx, this) if count is None else ir.Literal(U64 if name == "size" else I32, count)
        )
    if name == "data" and isinstance(this.type, Array) and (address := memory.as_address(cx, this)):
        return address
    candidates = functions_in(cx.standard.find(f"texture_{name}"))
    if name == "#length":
        raise cx.fail("a loop over a range needs an array; write it with begin() and end()")
    if not isinstance(this, Texture):
        raise cx.mismatch(f"{this.type} has no function '{name}'")
    if not candidates:
        raise cx.fail(f"a texture's '{name}' is not supported")
    return call(cx, name, candidates, [this, *arguments])


def _named_call(
    cx: Context,
    node: syntax.Call,
    name: syntax.Name,
    candidates: list[Declared],
    named_with: Sequence[Entity] | None = None,
) -> Value:
    if name.text == "is_function_constant_defined" and not candidates and len(node.arguments) == 1:
        return intrinsics.is_defined(cx, node.arguments[0])
    given = resolve.template_arguments(cx, name) if named_with is None else list(named_with)
    arguments = expressions.evaluate_all(cx, node.arguments)
    cx.visit(node)
    if not cx.scope.in_library:
        is_standard = bool(candidates) and candidates[0].scope.in_library
        if is_standard and cx.dialect.truths_are_integers and all(each.type is BOOL for each in arguments):
            arguments = [construction.to_value(cx, each, I32) for each in arguments]
        if name.qualifier is None and not any(each.scope.struct for each in candidates):
            candidates = list(dict.fromkeys([*candidates, *_by_arguments(cx, name.text, arguments)]))
        if not cx.dialect.is_cpp and not is_standard:
            candidates = [*candidates, *functions_in(cx.standard.find(name.text))]
    if not candidates:
        if (family := intrinsics.family(cx, name.text)) is not None:
            return call(cx, name.text, functions_in(cx.standard.find(family[0])), arguments, family[1])
        if (result := intrinsics.call(cx, name.text, given or [], arguments)) is not None:
            return result
        has_classes = any(isinstance(each.type, Struct | Enum) for each in arguments)
        raise cx.mismatch(f"unknown function '{name.text}'") if has_classes else resolve.unknown(cx, name, "function")
    this, owner = cx.scope.this, candidates[0].scope.struct
    is_member = this is not None and owner is not None and classes.distance(cx, this.type, owner) is not None
    result = call(cx, name.text, candidates, arguments, given, this if is_member else None)
    return expressions.as_truth(cx, result) if candidates[0].scope.in_library else result
