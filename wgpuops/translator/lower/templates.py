"""Deduces a template's arguments, and picks among its specialisations."""

from collections.abc import Sequence

from wgpuops.translator import ir, types
from wgpuops.translator.errors import TranslationError
from wgpuops.translator.front import syntax
from wgpuops.translator.lower import arithmetic, constants, resolve
from wgpuops.translator.lower.context import Context
from wgpuops.translator.lower.scopes import Declared, Entity, Scope
from wgpuops.translator.types import Array, Image, Matrix, Pointer, Struct, Type, Vector

Bindings = dict[str, Entity | None]


def same(left: Entity | None, right: Entity | None) -> bool:
    if isinstance(left, ir.Literal) and isinstance(right, ir.Literal):
        return left.value == right.value
    return left == right


def unbound(declaration: syntax.Declaration, given: Sequence[Entity] = ()) -> Bindings:
    names = [parameter.name for parameter in declaration.template or []]
    return {name: given[i] if i < len(given) else None for i, name in enumerate(names)}


def deduce(cx: Context, pattern: syntax.TypeSyntax | syntax.Expression | None, actual: Entity, found: Bindings) -> None:
    """Fills in the template parameters that `pattern` names. Whether the result fits is checked afterwards."""
    match pattern:
        case syntax.NamedType():
            deduce(cx, pattern.name, actual, found)
        case syntax.ReferenceTo():
            deduce(cx, pattern.target, actual, found)
        case syntax.PointerTo() if isinstance(actual, Pointer | Array):
            deduce(cx, pattern.target, actual.target if isinstance(actual, Pointer) else actual.element, found)
        case syntax.ArrayOf() if isinstance(actual, Array):
            deduce(cx, pattern.element, actual.element, found)
            deduce(cx, pattern.length, constants.integer(actual.length or 0), found)
        case syntax.Name(arguments=None, qualifier=None) if pattern.text in found:
            found[pattern.text] = found[pattern.text] or actual
        case syntax.Name(arguments=list(arguments)) if not pattern.text.startswith("__"):
            for inner, given in zip(arguments, _arguments_of(cx, actual), strict=False):
                deduce(cx, inner, given, found)


def _arguments_of(cx: Context, type_: Entity) -> list[Entity]:
    match type_:
        case Vector():
            return [type_.scalar, constants.integer(type_.width)]
        case Matrix():
            return [type_.scalar, constants.integer(type_.columns), constants.integer(type_.rows)]
        case Array():
            return [type_.element, constants.integer(type_.length or 0)]
        case Image():
            return [type_.scalar or types.F32, constants.integer(0)]
        case Struct() if type_ in cx.structs:
            return cx.structs[type_].arguments
    return [type_]


def bound_scope(cx: Context, declared: Declared, found: Bindings) -> tuple[Scope, list[Entity]]:
    """A scope in which the template's parameters have these values, or their defaults."""
    complete = []
    with cx.within(Scope(declared.scope)) as scope:
        for parameter in declared.declaration.template or []:
            value = found[parameter.name]
            if value is None and parameter.default is not None:
                value = resolve.template_argument(cx, parameter.default)
            if value is None:
                raise cx.fail(f"cannot tell what '{parameter.name}' is in '{declared.declaration.name}'")
            if isinstance(value, Type) != (parameter.type is None):
                raise cx.fail(f"'{parameter.name}' must be a {'value' if parameter.type else 'type'}")
            if parameter.type is not None and isinstance(value, ir.Expression):
                type_ = resolve.type_of(cx, parameter.type)
                value = arithmetic.convert(cx, value, type_) if isinstance(type_, types.Scalar) else value
            scope.bind(parameter.name, value)
            complete.append(value)
    return scope, complete


def instantiate(
    cx: Context, candidates: list[Declared], arguments: list[Entity] | None
) -> tuple[Declared, Scope, list[Entity]]:
    """The struct, alias or variable that these arguments select, its scope, and the whole argument list."""
    primary = next((each for each in candidates if each.declaration.pattern is None), candidates[0])
    if primary.declaration.template is None:
        return primary, primary.scope, []
    scope, complete = bound_scope(cx, primary, unbound(primary.declaration, arguments or []))
    special = [each for each in candidates if each.declaration.pattern is not None]
    for each in sorted(special, key=lambda each: len(each.declaration.template or [])):
        found = unbound(each.declaration)
        patterns = each.declaration.pattern or []
        for pattern, actual in zip(patterns, complete, strict=False):
            deduce(cx, pattern, actual, found)
        try:
            inner, _ = bound_scope(cx, each, found)
            with cx.within(inner):
                if all(same(resolve.template_argument(cx, p), a) for p, a in zip(patterns, complete, strict=False)):
                    return each, inner, complete
        except TranslationError:
            continue  # C++ drops a specialisation whose arguments do not work out
    return primary, scope, complete
