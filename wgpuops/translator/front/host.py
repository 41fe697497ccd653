"""Tells the device's code from the host's, in a language that keeps both in one file."""

from collections.abc import Container, Mapping, Sequence
from itertools import pairwise

from wgpuops.translator.front import syntax
from wgpuops.translator.front.stream import TokenStream
from wgpuops.translator.front.tokens import Token

_ON_DEVICE = frozenset(("kernel", "on_device", "host_constant", "shared"))
# The host's constexpr functions may work out a kernel's constants.
_CALLABLE = _ON_DEVICE | {"constexpr", "defaulted", "deleted"}
_NO_FUNCTION = frozenset(("struct", "class", "union", "enum", "namespace", "using", "typedef", "template", "virtual"))
_OPERATORS = ("+", "-", "*", "/", "%", "<<", ">>", "|", "^", "<", ">", "<=", ">=", "==", "!=")
_ENDS = (")", "]", ",", ";", "?", ":")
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
            text = "#destructor" if stream.tokens[name.index - 1].text == "~" else name.text
            return [syntax.Function(name, text, syntax.NamedType(name, syntax.Name(name, "void")), [], None)]
    stream.position = start
    return None


class Uses:
    """What a file does with its variables, as far as its tokens show."""

    def __init__(self, tokens: Sequence[Token], qualifiers: Mapping[str, str]) -> None:
        self._tokens = tokens
        # The names outside the declarations that are marked as the device's.
        self.by_host: set[str] = set()
        depth, is_device = 0, False
        for token, following in pairwise(tokens):
            if qualifiers.get(token.text) in _ON_DEVICE and not is_device:
                depth, is_device = 0, True
            if not is_device:
                self.by_host.add(token.text)
            depth += (token.text == "{") - (token.text == "}")
            is_device &= not (depth <= 0 and (token.text == ";" or (token.text == "}" and following.text != ",")))

    def only_reads(self, variable: syntax.Variable, axes: int) -> bool:
        """Whether every use takes one element's value, where no reference or pointer could be bound to it."""
        tokens = self._tokens
        for start in (each.index for each in tokens if each.text == variable.name and each is not variable.at):
            end, depth, subscripts = start + 1, 0, 0
            while tokens[end].text and (depth or tokens[end].text == "["):
                depth += (tokens[end].text == "[") - (tokens[end].text == "]")
                end, subscripts = end + 1, subscripts + (depth == 0)
            before, after = tokens[start - 1].text, tokens[end].text
            is_operand = (before in (*_OPERATORS, "+=", "-=", "*=", "/=", "[") and after in (*_OPERATORS, *_ENDS)) or (
                before != "&" and after in _OPERATORS
            )
            is_copied = before == "=" and after == ";" and tokens[start - 3].text not in ("&", "&&")
            if subscripts != axes or before in ("++", "--") or not (is_operand or is_copied):
                return False
        return True


def device_code(
    declarations: Sequence[syntax.Declaration],
    standard: Container[str],
    uses: Uses,
    prefix: str = "",
) -> list[syntax.Declaration]:
    """Without the host's functions. A variable that the host may set gets the attribute "symbol": its full name."""
    callable_ = {each.name for each in declarations if not is_host_function(each)}
    kept: list[syntax.Declaration] = []
    for each in declarations:
        if is_host_function(each):
            if each.name not in callable_ and each.name not in standard and each.name.isidentifier():
                error = each.at.error(f"'{each.name}' is the host's; a kernel can call it only if it is __device__")
                kept.append(syntax.Broken(each.at, each.name, error))
            continue
        if isinstance(each, syntax.Namespace):
            each.members = device_code(each.members, standard, uses, f"{prefix}{each.name}::")
        elif isinstance(each, syntax.Record) and each.members:
            each.members = _device_members(each, each.members)
        elif isinstance(each, syntax.Variable) and _is_symbol(each, uses):
            each.attributes = {**each.attributes, "symbol": [syntax.Text(each.at, prefix + each.name)]}
        elif isinstance(each, syntax.Variable) and "on_device" in each.qualifiers and "shared" not in each.qualifiers:
            each.qualifiers |= {"host_constant"}
        kept.append(each)
    return kept


def _device_members(record: syntax.Record, members: list[syntax.Declaration]) -> list[syntax.Declaration]:
    kept = [each for each in members if not is_host_function(each)]
    constructors = [each for each in members if each.name in ("#constructor", record.name)]
    if constructors and not any(each in kept for each in constructors):
        at = constructors[0].at
        reason = syntax.Text(at, f"the constructors of '{record.name}' are the host's; mark one __device__")
        void = syntax.NamedType(at, syntax.Name(at, "void"))
        kept.append(syntax.Function(at, "#constructor", void, [], None, attributes={"refused": [reason]}))
    for each in kept:
        if isinstance(each, syntax.Record) and each.members:
            each.members = _device_members(each, each.members)
    return kept


def is_host_function(declaration: syntax.Declaration) -> bool:
    return isinstance(declaration, syntax.Function) and declaration.qualifiers.isdisjoint(_CALLABLE)


def _is_symbol(variable: syntax.Variable, uses: Uses) -> bool:
    element, axes = variable.type, 0
    while isinstance(element, syntax.ArrayOf):
        element, axes = element.element, axes + 1
    if isinstance(element, syntax.NamedType) and element.name.text == "texture" and element.name.arguments:
        return True
    if variable.qualifiers.isdisjoint(("on_device", "host_constant")) or variable.qualifiers & {"shared", "constexpr"}:
        return False
    if variable.initial is None:
        return True
    if isinstance(element, syntax.QualifiedType) and element.qualifiers.const:
        return False
    is_unwritten = "host_constant" in variable.qualifiers or uses.only_reads(variable, axes)
    return variable.name in uses.by_host or not is_unwritten
