"""Gives a template its arguments, and picks among its specialisations."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from wgpuops.translator import ir, types
from wgpuops.translator.errors import Mismatch
from wgpuops.translator.front import syntax
from wgpuops.translator.lower import constants, deduction, resolve, selection
from wgpuops.translator.lower.context import Context
from wgpuops.translator.lower.scopes import Bindings, Declared, Dependent, Entity, Overloads, Pack, Scope
from wgpuops.translator.lower.values import FunctionValue
from wgpuops.translator.types import AUTO, Enum, FunctionType, Scalar, Written


def primary(declared: Declared) -> Declared:
    """The declaration that stands for all those of one struct: its definition, if it has one."""
    declaration = declared.declaration
    if not isinstance(declaration, syntax.Record) or declaration.members is not None:
        return declared
    own = [each for each in _redeclarations(declared) if each.declaration.pattern is None]
    return next((each for each in own if getattr(each.declaration, "members", None) is not None), own[0])


def _redeclarations(declared: Declared) -> list[Declared]:
    name, kind = declared.declaration.name, type(declared.declaration)
    found = [each for each in declared.scope.own(name) if isinstance(each, Declared)]
    return [each for each in found if type(each.declaration) is kind] or [declared]


def assign(cx: Context, declaration: syntax.Declaration, given: Sequence[Entity]) -> Bindings:
    """The parameters that these arguments are for. A pack takes all that remain."""
    found: Bindings = {}
    parameters = declaration.template or []
    for position, parameter in enumerate(parameters[: len(given)]):
        if parameter.is_pack:
            return found | {parameter.name: Pack(tuple(given[position:]))}
        found[parameter.name] = given[position]
    if len(given) > len(parameters):
        raise cx.mismatch(f"'{declaration.name}' takes {len(parameters)} template arguments, not {len(given)}")
    return found


def bind(cx: Context, declared: Declared, found: Bindings) -> Scope:
    """A scope in which the template's parameters have these values, or their defaults."""
    declaration = declared.declaration
    if not declaration.template:
        return declared.scope
    with cx.within(Scope(declared.scope)) as scope:
        for position, parameter in enumerate(declaration.template):
            value = found.get(parameter.name)
            if value is None and parameter.is_pack:
                value = Pack(())
            value = _default(cx, declared, position) if value is None else value
            if isinstance(value, Pack):
                value = Pack(tuple(_suited(cx, parameter, each) for each in value.items))
            else:
                value = _suited(cx, parameter, value)
            scope.bind(parameter.name, value)
            scope.arguments += (value,)
    return scope


def _default(cx: Context, declared: Declared, position: int) -> Entity:
    """Any declaration of a struct may give it."""
    is_record = isinstance(declared.declaration, syntax.Record) and declared.declaration.pattern is None
    for each in [declared, *(_redeclarations(declared) if is_record else ())]:
        parameters = each.declaration.template or []
        if each.declaration.pattern is None and position < len(parameters) and (node := parameters[position].default):
            earlier = cx.scope.arguments
            with cx.within(Scope(each.scope)) as scope:
                for parameter, value in zip(parameters, earlier, strict=False):
                    scope.bind(parameter.name, value)
                return resolve.template_argument(cx, node)
    name = (declared.declaration.template or [])[position].name
    raise cx.mismatch(f"cannot tell what '{name}' is in '{declared.declaration.name}'")


def _suited(cx: Context, parameter: syntax.TemplateParameter, value: Entity) -> Entity:
    if resolve.is_dependent(value):
        return value
    if isinstance(value, Written) != (parameter.type is None) and not isinstance(value, Overloads):
        raise cx.mismatch(f"'{parameter.name}' must be a {'value' if parameter.type else 'type'}")
    if parameter.type is None:
        return value
    type_ = types.split(resolve.declared_type(cx, parameter.type))[0]
    if resolve.is_dependent(type_):
        return value
    if isinstance(value, Overloads):
        return selection.function_value(cx, value, type_ if isinstance(type_, FunctionType) else None)
    if type_ == AUTO or isinstance(value, FunctionValue):
        return value
    assert isinstance(value, ir.Literal)
    converted = constants.literal(type_, value.value) if isinstance(type_, Scalar) else None
    is_lenient = cx.scope.in_library or value.type is type_
    if converted is None or not (is_lenient or (converted.value == value.value and not isinstance(type_, Enum))):
        raise cx.mismatch(f"'{parameter.name}' is a {type_}, and cannot be {value.value}")
    return converted


@contextmanager
def unbound(cx: Context, declared: Declared) -> Iterator[None]:
    """In the template, with each parameter standing for itself."""
    with cx.within(Scope(declared.scope)) as scope:
        for parameter in declared.declaration.template or ():
            scope.bind(parameter.name, Dependent(parameter.name, declared.declaration))
        yield


def specialised(cx: Context, declared: Declared, arguments: tuple[Entity, ...]) -> tuple[Declared, Scope]:
    """The definition of a struct or a variable that these arguments select, and its template's scope."""
    declaration, actuals = declared.declaration, deduction.flattened(arguments)
    found: list[Entity] = list(_redeclarations(declared))
    if declared.scope.in_library:
        found += [entity for scope in cx.known.results["extensions"] for entity in scope.own(declaration.name)]
    viable = []
    for each in dict.fromkeys(found) if declaration.template else ():
        if (
            isinstance(each, Declared)
            and each.declaration.pattern is not None
            and getattr(each.declaration, "members", ()) is not None
        ):
            deduced = deduction.Deduction(cx, each.declaration)
            if deduced.each(_patterns(cx, each, declared), actuals, deduced.exactly):
                with suppress(Mismatch), cx.within(scope := bind(cx, each, deduced.found)):
                    if all(map(deduction.same, _completed(cx, each, declared), actuals)):
                        viable.append((each, scope))
    if not viable:
        names = [each.name for each in declaration.template or ()]
        return declared, bind(cx, declared, dict(zip(names, arguments, strict=True)))
    for each, scope in viable:
        others = [other for other, _ in viable if other is not each]
        if all(_covers(cx, other, each, declared) and not _covers(cx, each, other, declared) for other in others):
            return each, scope
    raise cx.fail(f"more than one specialisation of '{declaration.name}' fits, and none is the most specialised")


def _completed(cx: Context, special: Declared, template: Declared) -> list[Entity]:
    """The specialisation's arguments in the present scope, with the template's defaults."""
    given = resolve.argument_list(cx, special.declaration.pattern or [])
    if any(isinstance(each, Dependent) and each.repeats for each in given):
        return given
    return deduction.flattened(bind(cx, template, assign(cx, template.declaration, given)).arguments)


def _patterns(cx: Context, special: Declared, template: Declared) -> list[Entity]:
    if (special, "patterns") not in cx.known.results:
        with unbound(cx, special):
            cx.known.results[special, "patterns"] = _completed(cx, special, template)
    patterns: list[Entity] = cx.known.results[special, "patterns"]
    return patterns


def _covers(cx: Context, general: Declared, special: Declared, template: Declared) -> bool:
    """Whether all that fits `special` fits `general`."""
    if not special.declaration.template:
        return True
    deduced = deduction.Deduction(cx, general.declaration)
    pairs = [_patterns(cx, each, template) for each in (general, special)]
    if any(each is resolve.UNDEDUCED for each in pairs[0]):  # nothing shows that its condition holds as widely
        return False
    return bool(general.declaration.template) and deduced.each(pairs[0], pairs[1], deduced.exactly)
