"""Picks the function that a call means."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from wgpuops.translator import ir, types
from wgpuops.translator.errors import TranslationError
from wgpuops.translator.front import syntax
from wgpuops.translator.lower import arithmetic, constants, resolve, templates
from wgpuops.translator.lower.context import Context
from wgpuops.translator.lower.scopes import Declared, Entity, Scope
from wgpuops.translator.lower.values import Listed, Place, Value
from wgpuops.translator.types import F16, F32, I32, Array, Image, Matrix, Pointer, Scalar, Struct, Type, Vector


@dataclass
class Match:
    declaration: syntax.Function
    owner: Scope
    # Holds the template's parameters.
    scope: Scope
    arguments: list[Entity]
    parameters: list[Type]
    result: Type
    cost: int
    # A standard function of halves: it works in float, and its result is rounded.
    of_halves: bool = False


def functions(entities: Sequence[Entity]) -> list[Declared]:
    return [each for each in entities if isinstance(each, Declared) and isinstance(each.declaration, syntax.Function)]


def writes_through(parameter: syntax.Variable) -> bool:
    """Whether it is a reference that the function may write to."""
    is_reference = isinstance(parameter.type, syntax.ReferenceTo) and not parameter.type.constant
    return is_reference or not parameter.qualifiers.isdisjoint(("out", "inout"))


def best(
    cx: Context, candidates: Sequence[Declared], arguments: Sequence[Value], given: list[Entity] | None = None
) -> Match | None:
    """Standard functions are tried in the order written; the user's are ranked as C++ ranks them."""
    matches: list[Match] = []
    failure = None
    for candidate in candidates:
        try:
            match = _match(cx, candidate, arguments, given)
        except TranslationError as error:
            failure = failure or (None if candidate.scope.in_library else error)
            continue
        if match is not None and candidate.scope.in_library and not matches:
            return match
        matches += [match] if match else []
    if failure and not matches and len(candidates) == 1:
        raise failure
    return min(matches, key=_rank, default=None)


def _rank(match: Match) -> tuple[int, bool, int, bool]:
    function = match.declaration
    return match.cost, function.parse_body is None, len(function.template or []), "const" in function.qualifiers


def _match(cx: Context, candidate: Declared, arguments: Sequence[Value], given: list[Entity] | None) -> Match | None:
    function = candidate.declaration
    assert isinstance(function, syntax.Function)
    parameters = function.parameters
    given = given if candidate.arguments is None else list(candidate.arguments)
    if len(arguments) > len(parameters) or any(each.initial is None for each in parameters[len(arguments) :]):
        return None
    if given is not None and function.pattern is None and len(given) > len(function.template or []):
        return None
    found = templates.unbound(function, given or [])
    of_halves = candidate.scope.in_library and _unify(cx, parameters, arguments, found)
    for parameter, argument in zip(parameters, arguments, strict=False):
        actual = argument.type
        if isinstance(actual, Array) and isinstance(parameter.type, syntax.NamedType) and cx.dialect.is_c:
            is_bare = parameter.type.name.text in found
            actual = Pointer(actual.element) if is_bare else actual
        if not isinstance(argument, Listed):
            templates.deduce(cx, parameter.type, actual, found)
    scope, complete = templates.bound_scope(cx, candidate, found)
    with cx.within(scope):
        if function.pattern is not None and given is not None:
            pattern = [resolve.template_argument(cx, each) for each in function.pattern]
            if not all(map(templates.same, pattern, given)):
                return None
        elif function.pattern is not None and not parameters:
            return None
        wanted = [resolve.type_of(cx, parameter.type) for parameter in parameters]
        is_late = isinstance(function.result, syntax.TypeOf)  # it may name the parameters
        result = types.AUTO if is_late else resolve.type_of(cx, function.result)
    costs = [_cost(cx, *each) for each in zip(arguments, wanted, parameters, strict=False)]
    if None in costs or (function.template == [] and given is None and any(costs)):
        return None
    return Match(function, candidate.scope, scope, complete, wanted, result, sum(filter(None, costs)), of_halves)


def _unify(
    cx: Context, parameters: list[syntax.Variable], arguments: Sequence[Value], found: templates.Bindings
) -> bool:
    """In the standard library, F is any float type, I any integer type, T either, and B a truth.

    Each becomes the type that suits all of its arguments.
    """
    of_halves = False
    for letter in ("F", "I", "T", "B"):
        offered = [
            argument.type
            for parameter, argument in zip(parameters, arguments, strict=False)
            if isinstance(parameter.type, syntax.NamedType) and parameter.type.name.text == letter
        ]
        if not offered or found.get(letter) is not None:
            continue
        type_ = reduce(lambda left, right: arithmetic.common_type(cx, left, right), offered)
        scalar = types.scalar_of(type_)
        if scalar is None or isinstance(type_, Matrix) or (letter == "I" and scalar.kind == "float"):
            raise cx.fail("no match")
        if letter == "B" and scalar != types.BOOL:
            raise cx.fail("no match")
        if letter == "F":
            of_halves = scalar == F16
            type_ = types.with_scalar(type_, F32)
        found[letter] = types.with_scalar(type_, I32) if letter == "I" and scalar == types.BOOL else type_
    return of_halves


def _cost(cx: Context, argument: Value, wanted: Type, parameter: syntax.Variable) -> int | None:
    actual = argument.type
    if isinstance(wanted, Pointer):
        if isinstance(argument, ir.Expression):
            return 2 if constants.known(argument) == 0 else None
        if not isinstance(actual, Pointer | Array):
            return None
        target, space = (actual.target, actual.space) if isinstance(actual, Pointer) else (actual.element, None)
        return (0 if target == wanted.target else 4) + (space not in (None, wanted.space))
    if isinstance(wanted, Image) and isinstance(actual, Image):
        return 0 if wanted.dimensions == actual.dimensions else None
    if writes_through(parameter) and not isinstance(argument, Place):
        return None
    if actual == wanted:
        return 0
    if isinstance(parameter.type, syntax.ReferenceTo) and not parameter.type.constant:
        return None
    if isinstance(argument, Listed):
        return 3
    if isinstance(wanted, Struct) or isinstance(actual, Struct):
        makes = isinstance(wanted, Struct) and cx.structs[wanted].scope.members("#constructor")
        return 9 if makes or (isinstance(actual, Struct) and cx.structs[actual].scope.members("#conversion")) else None
    source, scalar = types.scalar_of(actual), types.scalar_of(wanted)
    if source is None or scalar is None:
        return None
    promotes = (scalar == I32 and source.bits < 32 and source.kind != "float") or (source, scalar) == (F16, F32)
    change = 0 if source == scalar else 1 if promotes else 3 if source.kind == "float" != scalar.kind else 2
    if types.with_scalar(actual, scalar) == wanted:
        return change + 4 * (not isinstance(actual, Scalar) and not cx.dialect.converts_vectors)
    return 4 + change if isinstance(actual, Scalar) and isinstance(wanted, Vector) else None
