"""Lowers calls. A function is written once for each set of types and buffers that it is called with."""

from collections.abc import Sequence

from wgpuops.translator import ir, types
from wgpuops.translator.front import syntax
from wgpuops.translator.lower import (
    arithmetic,
    constants,
    construction,
    declarations,
    expressions,
    intrinsics,
    long_integers,
    memory,
    overloads,
    resolve,
    statements,
    vectors,
)
from wgpuops.translator.lower.context import Context, Frame
from wgpuops.translator.lower.overloads import Match
from wgpuops.translator.lower.scopes import Declared, Entity, Scope
from wgpuops.translator.lower.signature import Signature
from wgpuops.translator.lower.values import Address, Lanes, Place, Raw, Texture, Typed, Value
from wgpuops.translator.types import F16, I32, VOID, Image, Pointer, Struct

NOTHING = ir.Construct(VOID, ())


def library(cx: Context, name: str, *arguments: Value, given: list[Entity] | None = None) -> ir.Expression:
    """Calls a function of the standard library."""
    with cx.within(cx.standard):
        return memory.read(cx, call(cx, name, overloads.functions(cx.standard.find(name)), arguments, given))


def call(
    cx: Context,
    name: str,
    candidates: Sequence[Declared],
    arguments: Sequence[Value],
    given: list[Entity] | None = None,
    this: Value | None = None,
) -> Value:
    match = overloads.best(cx, candidates, arguments, given)
    competes = match is not None and match.cost and name in cx.dialect.overloaded
    if (match is None or competes) and this is None:
        standard = overloads.best(cx, overloads.functions(cx.standard.find(name)), arguments, given)
        match = standard if standard and (match is None or standard.cost < match.cost) else match
    if match is None:
        raise cx.fail(f"no '{name.lstrip('#')}' takes ({', '.join(str(each.type) for each in arguments)})")
    return invoke(cx, match, arguments, this)


def invoke(cx: Context, match: Match, arguments: Sequence[Value], this: Value | None = None) -> Value:
    function = match.declaration
    with cx.within(match.scope):
        defaults = [expressions.evaluate(cx, p.initial) for p in function.parameters[len(arguments) :] if p.initial]
    values = [*arguments, *defaults]
    copies: list[tuple[Place, Place]] = []
    passed = [_passed(cx, match, i, values, copies) for i in range(len(values))]
    if "static" in function.qualifiers:
        this = None
    elif isinstance(this, ir.Expression):
        this = memory.new_local(cx, (function, "this"), "object", this.type, this)

    result: Value
    if function.parse_body is None and match.owner.in_library:
        result = intrinsics.native(cx, match, [memory.read(cx, each) for each in passed])
    elif function in cx.unreached:
        if match.result == types.AUTO:
            raise cx.fail(f"the type of '{function.name}' is not known yet")
        result = constants.zero(match.result)
    elif _is_inlined(match, passed):
        with cx.following(cx.inlining | {function}, cx.unreached):
            result = _inline(cx, match, passed, this)
    else:
        with cx.following(frozenset(), frozenset()):
            result = _call_instance(cx, match, passed, this)
    for target, copy in copies:
        memory.store(cx, target, arithmetic.convert(cx, memory.load(cx, copy), target.type))
    if match.of_halves and isinstance(result, ir.Expression) and types.scalar_of(result.type) == types.F32:
        return arithmetic.with_lanes(cx, result, F16)
    return result


def _passed(cx: Context, match: Match, i: int, values: list[Value], copies: list[tuple[Place, Place]]) -> Value:
    """An argument as its parameter takes it: a converted value, or a place."""
    parameter, type_, value = match.declaration.parameters[i], match.parameters[i], values[i]
    if isinstance(type_, Pointer) and overloads.writes_through(parameter):
        raise cx.fail("a reference to a pointer is not supported; pass the pointer, and return how far it moved")
    if overloads.writes_through(parameter) and isinstance(value, Place):
        is_own = isinstance(value, Typed) and isinstance(value.reference, ir.Name) and value.region.variable.is_local
        if isinstance(parameter.type, syntax.ReferenceTo) and not isinstance(value, Lanes):
            return value
        if is_own and value.type == type_ and values.count(value) == 1:
            return value
        # GLSL copies in and out.
        value = memory.with_indices(value, lambda index: vectors.snapshot(cx, index, "at"))
        start = None if "out" in parameter.qualifiers else arithmetic.convert(cx, memory.load(cx, value), type_)
        copies.append((value, memory.new_local(cx, (parameter, "copy"), parameter.name, type_, start)))
        return copies[-1][1]
    if isinstance(parameter.type, syntax.ReferenceTo) and isinstance(value, Typed | Raw) and value.type == type_:
        others = [each for each in values if each is not value and isinstance(each, Typed | Raw | Address)]
        is_small = types.scalar_of(type_) is not None and value.region.variable.is_local
        if not is_small or any(each.region is value.region for each in others):
            return value
    if match.of_halves and isinstance(value.type, types.Scalar) and types.scalar_of(type_) == types.F32:
        value = arithmetic.convert(cx, memory.read(cx, value), F16)
    value = construction.coerce(cx, value, type_)
    if match.owner.in_library and isinstance(value, ir.Expression) and not match.declaration.name.startswith("vstore"):
        long_integers.require_fit(cx, value, f"'{match.declaration.name}'")
    return value


def _is_inlined(match: Match, passed: list[Value]) -> bool:
    function = match.declaration
    if isinstance(function.result, syntax.ReferenceTo):
        return True
    if match.owner.in_library:
        return "inline" in function.qualifiers
    are_known = all(isinstance(each, ir.Expression) and constants.known(each) is not None for each in passed)
    return "constexpr" in function.qualifiers and are_known and _is_one_return(function.body.statements)


def _is_one_return(body: list[syntax.Statement]) -> bool:
    return len(body) == 1 and isinstance(body[0], syntax.Jump) and body[0].value is not None


def _function_scope(match: Match, this: Value | None) -> Scope:
    scope = Scope(match.scope)
    scope.assigned, scope.this = match.declaration.body.assigned, this
    return scope


def _inline(cx: Context, match: Match, passed: list[Value], this: Value | None) -> Value:
    function = match.declaration
    body = function.body.statements
    last = body[-1] if body and isinstance(body[-1], syntax.Jump) else None
    with cx.resolving(object(), ""), cx.within(_function_scope(match, this)) as scope:
        for parameter, value in zip(function.parameters, passed, strict=True):
            if not match.owner.in_library and (not _is_one_return(body) or parameter.name in scope.assigned):
                value = declarations.parameter(cx, parameter, value)
            elif isinstance(value, ir.Expression) and function.body.mentions[parameter.name] > 1:
                value = vectors.share(cx, value, parameter.name)
            scope.bind(parameter.name, value)
        with cx.writing() as steps:
            statements.block(cx, body[:-1] if last else body)
        if ir.escapes(steps, (ir.Return,)):
            raise cx.fail("a function that returns a reference must do so once, at its end")
        cx.block += steps
        if last is None or last.value is None:
            return NOTHING
        result = expressions.evaluate(cx, last.value)
        is_place = isinstance(function.result, syntax.ReferenceTo) or match.result == types.AUTO
        return result if is_place else construction.coerce(cx, result, match.result)


def _call_instance(cx: Context, match: Match, passed: list[Value], this: Value | None) -> Value:
    function = match.declaration
    signature = Signature(cx)
    inner_this = None if this is None else signature.add("object", this)
    inner: list[Value] = []
    for parameter, value in zip(function.parameters, passed, strict=True):
        if "specialised" in parameter.attributes and isinstance(value, ir.Expression):
            value = constants.definition(value)
            if isinstance(value, ir.Literal):
                signature.key.append(value)
                inner.append(value)
                continue
        inner.append(signature.add(parameter.name, value))
    identity = (function, match.owner, *match.arguments)
    key = (*identity, *signature.key)
    frame = cx.instances.get(key)
    if frame is None:
        revision = cx.facts.revision
        with cx.resolving(identity, f"'{function.name}' calls itself, and WGSL has no recursion"):
            frame = _write_instance(cx, match, signature, inner, inner_this)
        # What it learnt about one caller's variables must be learnt about the next caller's too.
        if cx.facts.revision == revision or not signature.regions:
            cx.instances[key] = frame

    callee, caller = frame.function, cx.frame.function
    operands = (*signature.operands, *(cx.thread_id(name) for name in frame.ids))
    result: ir.Expression = ir.Call(callee.result, operands, callee)
    caller.pure &= callee.pure
    caller.synchronises |= callee.synchronises
    if callee.result == VOID:
        cx.emit(ir.Evaluate([result]))
        return NOTHING
    if not callee.pure:
        result = vectors.snapshot(cx, result, "result")
    if not isinstance(frame.result, Pointer):
        return result
    region = frame.returned.region
    if region is not None and region.variable.is_local:
        if region.variable not in callee.parameters:
            raise cx.fail(f"'{function.name}' returns a pointer to its own variable")
        position = callee.parameters.index(region.variable)
        region = next(r for r, seen in signature.regions.items() if seen.variable is signature.parameters[position])
    return Address(frame.result, region, result, may_be_null=True)


def _instance_name(match: Match, inner: list[Value]) -> str:
    name = match.declaration.name.lstrip("#")
    if name.startswith("operator") and not name.isidentifier():
        return "operator_call"
    if not match.owner.in_library:
        return name
    texture = next((each for each in inner if isinstance(each, Texture)), None)
    if texture is not None:
        return f"{name}_{texture.name}"
    shapes = [each for each in match.arguments if isinstance(each, types.Scalar | types.Vector)]
    return f"{name}_{shapes[0]}" if shapes else name


def _write_instance(cx: Context, match: Match, signature: Signature, inner: list[Value], this: Value | None) -> Frame:
    declaration = match.declaration
    function = ir.Function("", VOID, signature.parameters, collective="collective" in declaration.attributes)
    frame = Frame(function, match.result)
    if isinstance(match.result, Image):
        raise cx.fail("a function cannot return an image")
    with cx.within(_function_scope(match, this), frame) as scope, cx.writing(function.body):
        for parameter, value in zip(declaration.parameters, inner, strict=True):
            is_fixed = isinstance(value, ir.Literal)
            scope.bind(parameter.name, value if is_fixed else declarations.parameter(cx, parameter, value))
        if declaration.name == "#constructor" and isinstance(this, Typed | Raw):
            construction.initialise_members(cx, this, declaration.body.initialisers)
        statements.block(cx, declaration.body.statements)
    function.result = I32 if isinstance(frame.result, Pointer) else VOID if frame.result == types.AUTO else frame.result
    # naga wants a return even after a loop that only ends by returning.
    ends_in_loop = any(isinstance(each, ir.Loop) for each in ir.statements(function.body[-1:]))
    if function.result != VOID and (ends_in_loop or ir.falls_through(function.body)):
        function.body.append(ir.Return([constants.zero(function.result)]))
    function.parameters = [*function.parameters, *frame.ids.values()]
    owner = f"{this.type}_" if this is not None else ""
    function.name = cx.namer.claim(owner + _instance_name(match, inner))
    return frame


def method(cx: Context, this: Value, name: str, arguments: Sequence[Value], given: list[Entity] | None = None) -> Value:
    assert isinstance(this.type, Struct)
    return call(cx, name, overloads.functions(cx.structs[this.type].scope.members(name)), arguments, given, this)


def user_operator(cx: Context, symbol: str, operands: Sequence[Value]) -> Value | None:
    """The result of an overloaded operator, if there is one for these operands."""
    structs = [each.type for each in operands if isinstance(each.type, Struct) and each.type in cx.structs]
    if not structs or not cx.dialect.is_cpp:
        return None
    name = f"operator{symbol}"
    if operands[0].type is structs[0]:
        members = [
            each
            for each in overloads.functions(cx.structs[structs[0]].scope.members(name))
            if "friend" not in each.declaration.qualifiers
        ]
        if match := overloads.best(cx, members, operands[1:]):
            return invoke(cx, match, operands[1:], operands[0])
    found = [each for scope in (cx.scope, *(cx.structs[s].scope for s in structs)) for each in scope.find(name)]
    free = [each for each in overloads.functions(found) if not is_method(cx, each)]
    match = overloads.best(cx, free, operands)
    return invoke(cx, match, operands) if match else None


def is_method(cx: Context, declared: Declared) -> bool:
    is_member = any(origin.scope is declared.scope for origin in cx.structs.values())
    return is_member and declared.declaration.qualifiers.isdisjoint(("static", "friend"))


def evaluate_call(cx: Context, node: syntax.Call) -> Value:
    callee = node.callee
    if isinstance(callee, syntax.Member):
        this = expressions.evaluate(cx, callee.base)
        arguments = expressions.evaluate_all(cx, node.arguments)
        cx.visit(callee)
        name, given = callee.name.text, resolve.template_arguments(cx, callee.name)
        if not isinstance(this.type, Struct):
            return intrinsics.builtin_method(cx, this, name, arguments)
        if overloads.functions(cx.structs[this.type].scope.members(name)):
            return method(cx, this, name, arguments, given)
    elif isinstance(callee, syntax.Name):
        found = resolve.lookup(cx, callee)
        if resolve.names_type(cx, callee):
            return construction.construct(
                cx, resolve.named_type(cx, callee), expressions.evaluate_all(cx, node.arguments)
            )
        if not found or overloads.functions(found):
            return _named_call(cx, node, callee, overloads.functions(found))
    operands = expressions.evaluate_all(cx, [callee, *node.arguments])
    cx.visit(node)
    result = user_operator(cx, "()", operands)
    if result is None:
        raise cx.fail(f"a {operands[0].type} cannot be called")
    return result


def _named_call(cx: Context, node: syntax.Call, name: syntax.Name, candidates: list[Declared]) -> Value:
    given = resolve.template_arguments(cx, name)
    arguments = expressions.evaluate_all(cx, node.arguments)
    cx.visit(node)
    is_standard = bool(candidates) and candidates[0].scope.in_library and not cx.scope.in_library
    if is_standard and cx.dialect.truths_are_integers and all(each.type == types.BOOL for each in arguments):
        arguments = [construction.to_value(cx, each, I32) for each in arguments]  # in C, a comparison gives an int
    if not candidates:
        if (result := intrinsics.call(cx, name.text, given or [], arguments)) is not None:
            return result
        homes = [cx.structs[each.type].scope for each in arguments if isinstance(each.type, Struct)]
        candidates = overloads.functions([each for scope in homes for each in scope.find(name.text)])
    if not candidates:
        raise resolve.unknown(cx, name, "function")
    this = cx.scope.this if cx.scope.this is not None and is_method(cx, candidates[0]) else None
    return call(cx, name.text, candidates, arguments, given, this)
