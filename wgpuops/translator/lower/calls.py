"""Lowers calls. A function is written once for each set of types and buffers that it is called with."""

from collections.abc import Sequence

from wgpuops.translator import ir, types
from wgpuops.translator.front import dialects, syntax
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
from wgpuops.translator.lower.builder import Builder, Frame
from wgpuops.translator.lower.overloads import Match
from wgpuops.translator.lower.scopes import Declared, Entity, Scope
from wgpuops.translator.lower.signature import Signature
from wgpuops.translator.lower.values import Address, Lanes, Place, Raw, Texture, Typed, Value
from wgpuops.translator.types import F16, I32, VOID, Image, Pointer, Struct

NOTHING = ir.Construct(VOID, ())


def library(b: Builder, name: str, *arguments: Value, given: list[Entity] | None = None) -> ir.Expression:
    """Calls a function of the standard library."""
    with b.within(b.library):
        return expressions.read(b, call(b, name, overloads.functions(b.library.find(name)), arguments, given))


def call(
    b: Builder,
    name: str,
    candidates: Sequence[Declared],
    arguments: Sequence[Value],
    given: list[Entity] | None = None,
    this: Value | None = None,
) -> Value:
    match = overloads.best(b, candidates, arguments, given)
    competes = match is not None and match.cost and b.scope.language == "metal" and name in dialects.METAL_OVERLOADED
    if (match is None or competes) and this is None:
        standard = overloads.best(b, overloads.functions(b.library.find(name)), arguments, given)
        match = standard if standard and (match is None or standard.cost < match.cost) else match
    if match is None:
        raise b.fail(f"no '{name.lstrip('#')}' takes ({', '.join(str(each.type) for each in arguments)})")
    return invoke(b, match, arguments, this)


def invoke(b: Builder, match: Match, arguments: Sequence[Value], this: Value | None = None) -> Value:
    function = match.declaration
    with b.within(match.scope):
        defaults = [expressions.evaluate(b, p.initial) for p in function.parameters[len(arguments) :] if p.initial]
    values = [*arguments, *defaults]
    copies: list[tuple[Place, Place]] = []
    passed = [_passed(b, match, i, values, copies) for i in range(len(values))]
    if "static" in function.qualifiers:
        this = None
    elif isinstance(this, ir.Expression):
        this = memory.new_local(b, (function, "this"), "object", this.type, this)

    result: Value
    if function.parse_body is None and match.owner.in_library:
        result = intrinsics.native(b, match, [expressions.read(b, each) for each in passed])
    elif function in b.unreached:
        if match.result == types.AUTO:
            raise b.fail(f"the type of '{function.name}' is not known yet")
        result = constants.zero(match.result)
    elif _is_inlined(match, passed):
        with b.following(b.inlining | {function}, b.unreached):
            result = _inline(b, match, passed, this)
    else:
        with b.following(frozenset(), frozenset()):
            result = _call_instance(b, match, passed, this)
    for target, copy in copies:
        memory.store(b, target, arithmetic.convert(b, memory.load(b, copy), target.type))
    if match.of_halves and isinstance(result, ir.Expression) and types.scalar_of(result.type) == types.F32:
        return arithmetic.with_lanes(b, result, F16)
    return result


def _passed(b: Builder, match: Match, i: int, values: list[Value], copies: list[tuple[Place, Place]]) -> Value:
    """An argument as its parameter takes it: a converted value, or a place."""
    parameter, type_, value = match.declaration.parameters[i], match.parameters[i], values[i]
    if isinstance(type_, Pointer) and overloads.writes_through(parameter):
        raise b.fail("a reference to a pointer is not supported; pass the pointer, and return how far it moved")
    if overloads.writes_through(parameter) and isinstance(value, Place):
        is_own = isinstance(value, Typed) and isinstance(value.reference, ir.Name) and value.region.variable.is_local
        if isinstance(parameter.type, syntax.ReferenceTo) and not isinstance(value, Lanes):
            return value
        if is_own and value.type == type_ and values.count(value) == 1:
            return value
        # GLSL copies in and out.
        value = memory.with_indices(value, lambda index: vectors.snapshot(b, index, "at"))
        start = None if "out" in parameter.qualifiers else arithmetic.convert(b, memory.load(b, value), type_)
        copies.append((value, memory.new_local(b, (parameter, "copy"), parameter.name, type_, start)))
        return copies[-1][1]
    if isinstance(parameter.type, syntax.ReferenceTo) and isinstance(value, Typed | Raw) and value.type == type_:
        others = [each for each in values if each is not value and isinstance(each, Typed | Raw | Address)]
        is_small = types.scalar_of(type_) is not None and value.region.variable.is_local
        if not is_small or any(each.region is value.region for each in others):
            return value
    if match.of_halves and isinstance(value.type, types.Scalar) and types.scalar_of(type_) == types.F32:
        value = arithmetic.convert(b, expressions.read(b, value), F16)
    value = construction.coerce(b, value, type_)
    if match.owner.in_library and isinstance(value, ir.Expression) and not match.declaration.name.startswith("vstore"):
        long_integers.require_fit(b, value, f"'{match.declaration.name}'")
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


def _inline(b: Builder, match: Match, passed: list[Value], this: Value | None) -> Value:
    function = match.declaration
    body = function.body.statements
    last = body[-1] if body and isinstance(body[-1], syntax.Jump) else None
    with b.resolving(object(), ""), b.within(_function_scope(match, this)) as scope:
        for parameter, value in zip(function.parameters, passed, strict=True):
            if not match.owner.in_library and (not _is_one_return(body) or parameter.name in scope.assigned):
                value = declarations.parameter(b, parameter, value)
            elif isinstance(value, ir.Expression) and function.body.mentions[parameter.name] > 1:
                value = vectors.share(b, value, parameter.name)
            scope.bind(parameter.name, value)
        with b.writing() as steps:
            statements.block(b, body[:-1] if last else body)
        if ir.escapes(steps, (ir.Return,)):
            raise b.fail("a function that returns a reference must do so once, at its end")
        b.block += steps
        if last is None or last.value is None:
            return NOTHING
        result = expressions.evaluate(b, last.value)
        is_place = isinstance(function.result, syntax.ReferenceTo) or match.result == types.AUTO
        return result if is_place else construction.coerce(b, result, match.result)


def _call_instance(b: Builder, match: Match, passed: list[Value], this: Value | None) -> Value:
    function = match.declaration
    signature = Signature(b)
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
    frame = b.instances.get(key)
    if frame is None:
        revision = b.facts.revision
        with b.resolving(identity, f"'{function.name}' calls itself, and WGSL has no recursion"):
            frame = _write_instance(b, match, signature, inner, inner_this)
        # What it learnt about one caller's variables must be learnt about the next caller's too.
        if b.facts.revision == revision or not signature.regions:
            b.instances[key] = frame

    callee, caller = frame.function, b.frame.function
    operands = (*signature.operands, *(b.thread_id(name) for name in frame.ids))
    result: ir.Expression = ir.Call(callee.result, operands, callee)
    caller.pure &= callee.pure
    caller.synchronises |= callee.synchronises
    if callee.result == VOID:
        b.emit(ir.Evaluate([result]))
        return NOTHING
    if not callee.pure:
        result = vectors.snapshot(b, result, "result")
    if not isinstance(frame.result, Pointer):
        return result
    region = frame.returned.region
    if region is not None and region.variable.is_local:
        if region.variable not in callee.parameters:
            raise b.fail(f"'{function.name}' returns a pointer to its own variable")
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


def _write_instance(b: Builder, match: Match, signature: Signature, inner: list[Value], this: Value | None) -> Frame:
    declaration = match.declaration
    function = ir.Function("", VOID, signature.parameters, collective="collective" in declaration.attributes)
    frame = Frame(function, match.result)
    if isinstance(match.result, Image):
        raise b.fail("a function cannot return an image")
    with b.within(_function_scope(match, this), frame) as scope, b.writing(function.body):
        for parameter, value in zip(declaration.parameters, inner, strict=True):
            is_fixed = isinstance(value, ir.Literal)
            scope.bind(parameter.name, value if is_fixed else declarations.parameter(b, parameter, value))
        if declaration.name == "#constructor" and isinstance(this, Typed | Raw):
            construction.initialise_members(b, this, declaration.body.initialisers)
        statements.block(b, declaration.body.statements)
    function.result = I32 if isinstance(frame.result, Pointer) else VOID if frame.result == types.AUTO else frame.result
    # naga wants a return even after a loop that only ends by returning.
    ends_in_loop = any(isinstance(each, ir.Loop) for each in ir.statements(function.body[-1:]))
    if function.result != VOID and (ends_in_loop or ir.falls_through(function.body)):
        function.body.append(ir.Return([constants.zero(function.result)]))
    function.parameters = [*function.parameters, *frame.ids.values()]
    owner = f"{this.type}_" if this is not None else ""
    function.name = b.namer.claim(owner + _instance_name(match, inner))
    return frame


def method(b: Builder, this: Value, name: str, arguments: Sequence[Value], given: list[Entity] | None = None) -> Value:
    assert isinstance(this.type, Struct)
    return call(b, name, overloads.functions(b.structs[this.type].scope.members(name)), arguments, given, this)


def user_operator(b: Builder, symbol: str, operands: Sequence[Value]) -> Value | None:
    """The result of an overloaded operator, if there is one for these operands."""
    structs = [each.type for each in operands if isinstance(each.type, Struct) and each.type in b.structs]
    if not structs or b.scope.language != "metal":
        return None
    name = f"operator{symbol}"
    if operands[0].type is structs[0]:
        members = [
            each
            for each in overloads.functions(b.structs[structs[0]].scope.members(name))
            if "friend" not in each.declaration.qualifiers
        ]
        if match := overloads.best(b, members, operands[1:]):
            return invoke(b, match, operands[1:], operands[0])
    found = [each for scope in (b.scope, *(b.structs[s].scope for s in structs)) for each in scope.find(name)]
    free = [each for each in overloads.functions(found) if not is_method(b, each)]
    match = overloads.best(b, free, operands)
    return invoke(b, match, operands) if match else None


def is_method(b: Builder, declared: Declared) -> bool:
    is_member = any(origin.scope is declared.scope for origin in b.structs.values())
    return is_member and declared.declaration.qualifiers.isdisjoint(("static", "friend"))


def evaluate_call(b: Builder, node: syntax.Call) -> Value:
    callee = node.callee
    if isinstance(callee, syntax.Member):
        this = expressions.evaluate(b, callee.base)
        arguments = expressions.evaluate_all(b, node.arguments)
        b.visit(callee)
        name, given = callee.name.text, resolve.template_arguments(b, callee.name)
        if not isinstance(this.type, Struct):
            return intrinsics.builtin_method(b, this, name, arguments)
        if overloads.functions(b.structs[this.type].scope.members(name)):
            return method(b, this, name, arguments, given)
    elif isinstance(callee, syntax.Name):
        found = resolve.lookup(b, callee)
        if resolve.names_type(b, callee):
            return construction.construct(b, resolve.named_type(b, callee), expressions.evaluate_all(b, node.arguments))
        if not found or overloads.functions(found):
            return _named_call(b, node, callee, overloads.functions(found))
    operands = expressions.evaluate_all(b, [callee, *node.arguments])
    b.visit(node)
    result = user_operator(b, "()", operands)
    if result is None:
        raise b.fail(f"a {operands[0].type} cannot be called")
    return result


def _named_call(b: Builder, node: syntax.Call, name: syntax.Name, candidates: list[Declared]) -> Value:
    given = resolve.template_arguments(b, name)
    arguments = expressions.evaluate_all(b, node.arguments)
    b.visit(node)
    is_standard = bool(candidates) and candidates[0].scope.in_library and not b.scope.in_library
    if is_standard and b.scope.language == "opencl" and all(each.type == types.BOOL for each in arguments):
        arguments = [construction.to_value(b, each, I32) for each in arguments]  # in C, a comparison gives an int
    if not candidates:
        if (result := intrinsics.call(b, name.text, given or [], arguments)) is not None:
            return result
        homes = [b.structs[each.type].scope for each in arguments if isinstance(each.type, Struct)]
        candidates = overloads.functions([each for scope in homes for each in scope.find(name.text)])
    if not candidates:
        raise resolve.unknown(b, name, "function")
    this = b.scope.this if b.scope.this is not None and is_method(b, candidates[0]) else None
    return call(b, name.text, candidates, arguments, given, this)
