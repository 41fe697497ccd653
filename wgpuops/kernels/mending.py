"""Rewrites the integer operators that a driver gets wrong in a user's WGSL, which naga passes on as they are.

NVIDIA and OpenGL take a negative number's remainder from its bits as an unsigned number. OpenGL also gives its own
answers for a divisor of zero, and SwiftShader for some shifts by 32 or more. The compiler tells each operand's type.
"""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from wgpuops.kernels.tokens import Token, closing, tokenize
from wgpuops.runtime.errors import ShaderError
from wgpuops.runtime.launch import Shader
from wgpuops.runtime.selection import compiler_of

Compiles = Callable[[str], bool]

_SIGNED, _UNSIGNED = (
    [scalar, *(f"vec{lanes}{scalar[0]}" for lanes in (2, 3, 4))] for scalar in ("i32", "u32")
)  # fmt: skip
_HELPERS = "".join(
    f"""
fn wgpuops_is_{kind}(x: {kind}) -> {kind} {{ return x; }}
fn wgpuops_divisor_{kind}(b: {kind}) -> {kind} {{ return select(b, {kind}(1), b == {kind}(0)); }}
fn wgpuops_quotient_{kind}(a: {kind}, b: {kind}) -> {kind} {{ return a / wgpuops_divisor_{kind}(b); }}
fn wgpuops_remainder_{kind}(a: {kind}, b: {kind}) -> {kind} {{
    return a - wgpuops_quotient_{kind}(a, b) * wgpuops_divisor_{kind}(b);
}}"""
    for kind in _SIGNED + _UNSIGNED
)
_OPERATOR = re.compile(r"(%|/|<<|>>)(=?)")
_PREFIXES = ("-", "!", "~", "*", "&")
_KEYWORDS = ("return", "if", "while", "switch", "case", "const_assert")
_TEMPLATED = re.compile(r"vec\d|mat\dx\d|array|bitcast")


class _Use(NamedTuple):
    """An operator, and where in the text it and its operands lie."""

    symbol: str
    assigns: bool
    start: int
    left_end: int
    right_start: int
    end: int


@functools.lru_cache(maxsize=256)
def mended(shader: Shader, wrong: str) -> Shader:
    """`wrong` holds "%" for negative remainders, "/" for divisors of zero and "<" for long shifts."""
    symbols = {"%"} if "%" in wrong or "/" in wrong else set()
    symbols |= ({"/"} if "/" in wrong else set()) | ({"<<", ">>"} if "<" in wrong else set())
    text = tokenize(shader.source)[1] if symbols else ""
    uses = list(_uses(text, symbols))
    compiles = compiler_of(text) if uses else None
    if compiles is None or (wrong == "%" and compiles(_with_unsigned_remainders(text, uses))):
        return shader
    kinds = _SIGNED + _UNSIGNED if "/" in wrong else _SIGNED
    # From the last, since a rewrite leaves the operators before its own in their order.
    for number in reversed(range(len(uses))):
        use = list(_uses(text, symbols))[number]
        text = _rewritten(text, use, kinds, lambda trial: compiles(trial + _HELPERS))
    return shader._replace(source=text + _HELPERS)


def _with_unsigned_remainders(text: str, uses: Sequence[_Use]) -> str:
    """Compiles only if every remainder is unsigned, as most are."""
    for end in sorted((use.end for use in uses), reverse=True):
        text = f"{text[:end]} / 1u{text[end:]}"
    return text


def _rewritten(text: str, use: _Use, kinds: Sequence[str], compiles: Compiles) -> str:
    left, right = text[use.start : use.left_end], text[use.right_start : use.end]

    def replaced(expression: str) -> str:
        return f"{text[: use.start]}{f'{left} = ' * use.assigns} {expression}{text[use.end :]}"

    if use.symbol in ("<<", ">>"):
        masked = f"{text[: use.right_start]}(({right}) % 32u){text[use.end :]}"
        return masked if compiles(masked) else text
    kind = next(
        (kind for kind in kinds if compiles(replaced(f"wgpuops_is_{kind}({left} {use.symbol} ({right}))"))), None
    )
    if kind is None:
        return text
    if use.assigns and re.search(r"\w\s*\(", left):
        raise ShaderError(f"this driver gets {use.symbol}= wrong; first put the calls in `{left}` in a `let`")
    return replaced(
        f"wgpuops_{'remainder' if use.symbol == '%' else 'quotient'}_{kind}({kind}({left}), {kind}({right}))"
    )


def _uses(text: str, symbols: set[str]) -> Iterator[_Use]:
    tokens = tokenize(text)[0]
    for position, token in enumerate(tokens):
        found = _OPERATOR.match(text, token.start)
        if found and found[1] in symbols:
            after = next((at for at in range(position, len(tokens)) if tokens[at].start >= found.end()), len(tokens))
            last = (_end_of_statement if found[2] else _end_of_operand)(tokens, after)
            # WGSL refuses a literal shift that is too long, and a literal divisor of zero.
            is_safe = found[1] != "%" and after == last and tokens[last].text[0].isdigit()
            if after <= last < len(tokens) and not is_safe:
                first = tokens[_start_of_product(tokens, position - 1)]
                yield _Use(
                    found[1], bool(found[2]), first.start, tokens[position - 1].end, found.end(), tokens[last].end
                )


def _end_of_statement(tokens: Sequence[Token], position: int) -> int:
    while position < len(tokens) and tokens[position].text not in (";", ")"):
        position = (closing(tokens, position) if tokens[position].text == "(" else position) + 1
    return position - 1


def _end_of_operand(tokens: Sequence[Token], position: int) -> int:
    """The last token of a name, call or bracket, with its prefixes, members and indices."""
    texts = [token.text for token in takewhile(lambda token: token.text != ";", islice(tokens, position, None))] + [
        ";",
        ";",
    ]
    at = next(at for at, text in enumerate(texts) if text not in _PREFIXES)
    if _TEMPLATED.fullmatch(texts[at]) and texts[at + 1] == "<" and "(" in texts[at:]:
        at = texts.index("(", at)
    elif texts[at] != "(" and not _is_word(texts[at]):
        return -1
    while position + at < len(tokens):
        at = closing(tokens, position + at) - position if texts[at] in ("(", "[") else at
        if texts[at + 1] not in ("(", "[", "."):
            break
        at += 2 if texts[at + 1] == "." else 1
    return position + at


def _start_of_product(tokens: Sequence[Token], position: int) -> int:
    """The first token of the run of products and quotients that ends here."""
    depth = 0
    for at in range(position, 0, -1):
        text = tokens[at].text
        if text == ">" and not depth and (opening := _template_start(tokens, at)):
            return _start_of_product(tokens, opening - 1)
        if text in (")", "]"):
            depth += 1
        elif depth:
            depth -= text in ("(", "[")
        elif not (_is_word(text) or text in ".*/%!~" or (text in _PREFIXES and not _ends_operand(tokens[at - 1].text))):
            return at + 1
    return position


def _template_start(tokens: Sequence[Token], end: int) -> int | None:
    """The `<` that the `>` at `end` closes, if it is no comparison."""
    depth = 0
    for at in range(end, 0, -1):
        text = tokens[at].text
        depth += (text == ">") - (text == "<")
        if not depth:
            return at if _TEMPLATED.fullmatch(tokens[at - 1].text) else None
        if not (_is_word(text) or text in "<>,"):
            break
    return None


def _is_word(text: str) -> bool:
    return bool(re.match(r"\.?\w", text)) and text not in _KEYWORDS


def _ends_operand(text: str) -> bool:
    return _is_word(text) or text in (")", "]")
