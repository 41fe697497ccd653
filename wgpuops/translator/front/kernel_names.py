"""Names each kernel as C++ would: `scale`, `image::blur`, `reduce<float, 256>`, or if overloaded `fill(int*)`."""

from collections import Counter
from collections.abc import Iterator, Sequence

from wgpuops.translator.front import syntax
from wgpuops.translator.front.tokens import Token, spelled

_ANGLES = {"<": 1, ">": -1, ">>": -2}


def name_kernels(declarations: Sequence[syntax.Declaration], tokens: Sequence[Token], prefix: str = "") -> None:
    """Sets the attribute "host_name"."""
    kernels = [each for each in declarations if "kernel" in each.qualifiers or isinstance(each, syntax.Instance)]
    names = {each: prefix + _written_name(each, tokens) for each in kernels}
    counts = Counter(name for each, name in names.items() if getattr(each, "parse_body", None) and not each.template)
    for each, name in names.items():
        if isinstance(each, syntax.Function) and counts[name] > 1:
            name += _parameter_types(each, each.parameters, tokens)
        elif isinstance(each, syntax.Instance) and "<" not in name and isinstance(each.type, syntax.FunctionOf):
            name += _parameter_types(each, each.type.parameters, tokens)
        each.attributes = {**each.attributes, "host_name": [syntax.Text(each.at, name)]}
    for each in declarations:
        if isinstance(each, syntax.Namespace):
            name_kernels(each.members, tokens, f"{prefix}{each.name}::")


def _written_name(kernel: syntax.Declaration, tokens: Sequence[Token]) -> str:
    if isinstance(kernel, syntax.Broken):
        return kernel.name
    start = end = kernel.at.index
    while tokens[start - 1].text == "::" and tokens[start - 2].kind == "name":
        start -= 2
    return spelled(tokens[start : _after_arguments(tokens, end + 1)])


def _after_arguments(tokens: Sequence[Token], position: int) -> int:
    depth = brackets = 0
    while tokens[position].text not in ("", ";", "{") and (depth > 0 or tokens[position].text == "<"):
        brackets += (tokens[position].text == "(") - (tokens[position].text == ")")
        depth += 0 if brackets else _ANGLES.get(tokens[position].text, 0)
        position += 1
    return position


def _parameter_types(kernel: syntax.Declaration, parameters: list[syntax.Variable], tokens: Sequence[Token]) -> str:
    start = end = _after_arguments(tokens, kernel.at.index + 1)
    depth = 0
    while tokens[end].text and (depth or end == start):
        depth, end = depth + (tokens[end].text == "(") - (tokens[end].text == ")"), end + 1
    names = {each.at for each in parameters if each.at.text == each.name}
    return spelled([each for each in tokens[start:end] if each not in names and "restrict" not in each.text])


def launched(tokens: Sequence[Token], template: str) -> Iterator[Sequence[Token]]:
    """The arguments, with their angle brackets, that the host's code gives to the template wherever it names it."""
    for token in tokens:
        if token.text == template and tokens[token.index + 1].text == "<":
            yield tokens[token.index + 1 : _after_arguments(tokens, token.index + 1)]
