"""Rewrites the integer operators that a driver gets wrong in a user's WGSL, which naga passes on as they are.

NVIDIA and OpenGL take a negative number's remainder from its bits as an unsigned number. OpenGL also gives its own
answers for a divisor of zero, and SwiftShader for some shifts by 32 or more. The compiler tells each operand's type.
"""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

from wgpuops.kernels.tokens import Token, closing, template_lists, tokenize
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
fn wgpuops_divisor_{kind}(b: {kind}) -> {kind} {{ return b + {kind}(b == {kind}(0)); }}
fn wgpuops_quotient_{kind}(a: {kind}, b: {kind}) -> {kind} {{ return a / wgpuops_divisor_{kind}(b); }}
fn wgpuops_remainder_{kind}(a: {kind}, b: {kind}) -> {kind} {{
    return a - wgpuops_quotient_{kind}(a, b) * wgpuops_divisor_{kind}(b);
}}"""
    for kind in _SIGNED + _UNSIGNED
)
_OPERATOR = re.compile(r"(%|/|<<|>>)(=?)")
_PREFIXES = ("-", "!", "~", "*", "&")
_KEYWORDS = ("return", "if", "while", "switch", "case", "const_assert")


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
    # An assignment's target is written twice, so the operators in it go first.
    for assigns in (False, True):
        # From the last, since a rewrite leaves the operators before its own in their order.
        for number in reversed(range(sum(use.assigns == assigns for use in uses))):
            use = [use for use in _uses(text, symbols) if use.assigns == assigns][number]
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

    # The compiler works out constants itself, in 64 bits if they have no type, and refuses a bad divisor or count.
    if _is_constant(f"{left} % ({right})" if use.symbol == "%" else right, text, use, compiles):
        return text
    if use.symbol in ("<<", ">>"):
        masked = f"{text[: use.right_start]}(({right}) % 32u){text[use.end :]}"
        return masked if compiles(masked) else text
    kind = next(
        (kind for kind in kinds if compiles(replaced(f"wgpuops_is_{kind}({left} {use.symbol} ({right}))"))), None
    )
    if kind is None:
        return text
    if use.assigns and _may_have_effects(left, text):
        raise ShaderError(f"this driver gets {use.symbol}= wrong; first put the calls in `{left}` in a `let`")
    return replaced(
        f"wgpuops_{'remainder' if use.symbol == '%' else 'quotient'}_{kind}({kind}({left}), {kind}({right}))"
    )


def _is_constant(scalar: str, text: str, use: _Use, compiles: Compiles) -> bool:
    """Only a constant can be an array's length. One is put to the test as a part of the right operand."""
    right = text[use.right_start : use.end]
    trial = f" array(({right}), ({right}))[array<u32, 1 + i32(({scalar}) == 0)>()[0]]"
    return compiles(text[: use.right_start] + trial + text[use.end :])


def _may_have_effects(expression: str, text: str) -> bool:
    own = {name.text for keyword, name in pairwise(tokenize(text)[0]) if keyword.text == "fn"}
    called = [name.text for name, bracket in pairwise(tokenize(expression)[0]) if bracket.text == "("]
    return any(name in own or name.startswith("atomic") for name in called)


def _uses(text: str, symbols: set[str]) -> Iterator[_Use]:
    tokens = tokenize(text)[0]
    # A template list then reads like an index, and is no comparison or shift.
    for opening, end in template_lists(tokens).items():
        tokens[opening], tokens[end] = tokens[opening]._replace(text="["), tokens[end]._replace(text="]")
    for position, token in enumerate(tokens):
        found = _OPERATOR.match(text, token.start) if token.text[0] in "%/<>" else None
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
    if texts[at] != "(" and not _is_word(texts[at]):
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
        if text in (")", "]"):
            depth += 1
        elif depth:
            depth -= text in ("(", "[")
        elif not (_is_word(text) or text in ".*/%!~" or (text in _PREFIXES and not _ends_operand(tokens[at - 1].text))):
            return at + 1
    return position


def _is_word(text: str) -> bool:
    return bool(re.match(r"\.?\w", text)) and text not in _KEYWORDS


def _ends_operand(text: str) -> bool:
    return _is_word(text) or text in (")", "]")
