"""Tells the device's code from the host's, in a language that keeps both in one file."""

from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import pairwise

from wgpuops.translator.front import syntax
from wgpuops.translator.front.stream import TokenStream
from wgpuops.translator.front.tokens import Token

_ON_DEVICE = frozenset(("kernel", "on_device", "host_constant", "shared"))
# The host's constexpr functions may work out a kernel's constants.
_CALLABLE = _ON_DEVICE | {"constexpr", "defaulted", "deleted"}
_NO_FUNCTION = frozenset(("struct", "class", "union", "enum", "namespace", "using", "typedef", "template"))
_NO_NAME = ("__attribute__", "alignas", "decltype", "noexcept", "throw")


def skip(stream: TokenStream) -> list[syntax.Declaration] | None:
    """Passes over the host's function that is defined here, without parsing it. None if there is none."""
    start, name = stream.position, None
    if stream.peek() == "extern" and stream.peek(1) == "template":
        while stream.take().text != ";":
            pass
        return []
    while stream.peek() not in ("", ";", "}") and stream.qualifier_words.get(stream.peek()) not in _CALLABLE:
        text, previous = stream.peek(), stream.tokens[stream.position - 1]
        if name is None and ((text in ("{", "=") and previous.text != "operator") or stream.peek() in _NO_FUNCTION):
            break
        if text not in ("(", "{"):
            stream.take()
            continue
        stream.skip_brackets()
        if text == "(" and name is None and previous.text not in _NO_NAME:
            name = previous
        if text == "{" and name and stream.peek() not in (",", "{"):  # or else those braces initialised a member
            return [syntax.Function(name, name.text, syntax.NamedType(name, syntax.Name(name, "void")), [], None)]
    stream.position = start
    return None


def host_tokens(tokens: Sequence[Token], qualifiers: Mapping[str, str]) -> Iterator[Token]:
    """Those outside the declarations that are marked as the device's alone."""
    depth, is_device = 0, False
    for token, following in pairwise(tokens):
        if qualifiers.get(token.text) in _ON_DEVICE and not is_device:
            depth, is_device = 0, True
        if not is_device:
            yield token
        depth += (token.text == "{") - (token.text == "}")
        is_device &= not (depth <= 0 and (token.text == ";" or (token.text == "}" and following.text != ",")))


def device_code(
    declarations: Sequence[syntax.Declaration],
    standard: Container[str],
    named_by_host: Container[str],
    prefix: str = "",
) -> list[syntax.Declaration]:
    """Without the host's functions. A variable that the host may set gets the attribute "symbol": its full name."""
    callable_ = {each.name for each in declarations if not _is_host_function(each)}
    kept: list[syntax.Declaration] = []
    for each in declarations:
        if _is_host_function(each):
            if each.name not in callable_ and each.name not in standard and each.name.isidentifier():
                error = each.at.error(f"'{each.name}' is the host's; a kernel can call it only if it is __device__")
                kept.append(syntax.Broken(each.at, each.name, error))
            continue
        if isinstance(each, syntax.Namespace):
            each.members = device_code(each.members, standard, named_by_host, f"{prefix}{each.name}::")
        elif isinstance(each, syntax.Record) and each.members:
            each.members = [member for member in each.members if not _is_host_function(member)]
        elif isinstance(each, syntax.Variable) and _is_symbol(each, named_by_host):
            each.attributes = {**each.attributes, "symbol": [syntax.Text(each.at, prefix + each.name)]}
        kept.append(each)
    return kept


def _is_host_function(declaration: syntax.Declaration) -> bool:
    return isinstance(declaration, syntax.Function) and declaration.qualifiers.isdisjoint(_CALLABLE)


def _is_symbol(variable: syntax.Variable, named_by_host: Container[str]) -> bool:
    if variable.qualifiers.isdisjoint(("on_device", "host_constant")) or variable.qualifiers & {"shared", "constexpr"}:
        return False
    element = variable.type
    while isinstance(element, syntax.ArrayOf):
        element = element.element
    if variable.initial is None:
        return True
    if isinstance(element, syntax.QualifiedType) and element.qualifiers.const:
        return False
    return "host_constant" not in variable.qualifiers or variable.name in named_by_host
