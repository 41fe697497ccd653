"""Finds the body that a call runs: a specialisation, a later definition, or one outside its class."""

from contextlib import suppress

from wgpuops.translator.errors import Mismatch
from wgpuops.translator.front import syntax
from wgpuops.translator.lower import deduction, resolve, selection, templates
from wgpuops.translator.lower.context import Context
from wgpuops.translator.lower.scopes import Declared, Dependent, Match, Overloads, Scope, functions_in
from wgpuops.translator.types import FunctionType


def definition(cx: Context, match: Match) -> Match:
    """What a call of this function runs: a specialisation of it, or its body, wherever that was written."""
    if (match, "definition") not in cx.known.results:
        cx.known.results[match, "definition"] = _specialisation(cx, match) or _body(cx, match) or match
    found: Match = cx.known.results[match, "definition"]
    return found


def _specialisation(cx: Context, match: Match) -> Match | None:
    if not match.declaration.template or match.scope.in_library:
        return None
    siblings = functions_in(match.declared.scope.own(match.declaration.name))
    for special in [*siblings, *(each for each, _ in outside_definitions(cx, match.declared))]:
        function = selection.function_of(special)
        if function.template == [] and function.parse_body and function.object == match.declaration.object:
            own = selection.instantiate(cx, special, {})
            if own.parameters == match.parameters:
                with cx.within(special.scope):
                    given = None if function.pattern is None else tuple(resolve.argument_list(cx, function.pattern))
                earlier = (
                    x
                    for x in siblings
                    if x.declaration.template and (x.scope.struct or x.declaration.at.index < function.at.index)
                )
                earlier = (x for x in earlier if selection.function_of(x).object == function.object)
                with suppress(Mismatch):
                    primary = selection.with_signature(
                        cx,
                        Overloads(tuple(earlier), given),
                        FunctionType("function", own.result, tuple(own.parameters)),
                    )
                    if (primary is match or selection.is_same(primary, match)) and primary.arguments == match.arguments:
                        return own
    return None


def _body(cx: Context, match: Match) -> Match | None:
    function = match.declaration
    outside = outside_definitions(cx, match.declared)
    if function.parse_body:  # a member of a template may still be specialised by itself
        outside = [(each, is_special) for each, is_special in outside if is_special]
    later = [] if function.parse_body else functions_in(match.declared.scope.own(function.name))
    for each in [*(x for x, _ in sorted(outside, key=lambda pair: not pair[1])), *later]:
        own = selection.function_of(each)
        if own.parse_body and len(own.template or ()) == len(function.template or ()) and own.template != []:
            names = [parameter.name for parameter in own.template or ()]
            with suppress(Mismatch):
                found = selection.instantiate(cx, each, dict(zip(names, match.arguments, strict=True)))
                if selection.takes_alike(found, match) and selection.spelling(own) == selection.spelling(function):
                    return found
    return None


def outside_definitions(cx: Context, member: Declared) -> list[tuple[Declared, bool]]:
    """Each definition written as `Owner::name`, in the owner's scope, and whether it is a specialisation."""
    home, name = member.scope, member.declaration.name
    if (home, "outside", name) in cx.known.results:
        found: list[tuple[Declared, bool]] = cx.known.results[home, "outside", name]
        return found
    found = cx.known.results[home, "outside", name] = []
    for each in cx.known.results["outside"].get(name, ()):
        declaration, scope = each.declaration, Scope(home)
        template = Declared(syntax.Declaration(declaration.at, name, template=declaration.owner_template), each.scope)
        with templates.unbound(cx, template):
            named = resolve.lookup(cx, declaration.owner)
            owner = named[0] if named and isinstance(named[0], Scope) else resolve.named_type(cx, declaration.owner)
        deduced = deduction.Deduction(cx, template.declaration)
        if owner is not home and not (home.struct and deduced.exactly(owner, home.struct)):
            continue
        if declaration.owner_template and home.struct:  # of the template itself, or of one of its specialisations
            definition_ = cx.known.classes[home.struct].declaration
            is_plain = all(isinstance(x, Dependent) and x.arguments is None for x in deduction.parts(cx, owner)[1])
            if definition_ is None or is_plain != (definition_.pattern is None):
                continue
        for parameter, value in deduced.found.items():
            scope.bind(parameter, value)
        found.append((Declared(declaration, scope), declaration.owner_template == []))
    return found
