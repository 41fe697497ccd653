"""Unrolls short counted loops in WGSL text.

wgpu guards each loop of an untrusted shader with a counter of its own, which keeps drivers from unrolling it as the
original's compiler would. That costs a tiled matmul or a small filter more than half of its speed.
"""

import operator
import re
from collections.abc import Sequence
from itertools import pairwise

from wgpuops.kernels.module import Module
from wgpuops.kernels.tokens import Token, closing, spelling

MAX_TRIPS = 32
# Longer than this, a loop's own cost hardly shows, and the shader would only be slower to compile.
MAX_UNROLLED_CHARACTERS = 8000

# Of a loop's head with one space between its tokens.
_HEAD = re.compile(
    r"""var \s (?P<name>\w+) \s (?: :\s [iu]32 \s)? = \s (?P<start>[^;]+) \s;
        \s (?P=name) \s (?P<test><=?|>(?:\s=)?|!=) \s (?P<limit>[^;]+) \s;
        \s (?P=name) \s (?: (?P<count>\+\+|--) | (?P<change>[-+*/]|<<|>\s>\s)= \s (?P<by>[^;]+) )""",
    re.VERBOSE,
)
_TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "!=": operator.ne}
_STEPS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "<<": operator.lshift,
    ">>": operator.rshift,
}
_WRITES = frozenset(("=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", "++", "--"))


def unrolled(module: Module) -> str:
    """The module's code. Its lines keep their numbers, and a counter stays a variable, so that nothing which was
    worked out at run time becomes a constant expression that WGSL might reject.
    """
    pieces, position = [], 0
    for function in module.declarations.values():
        if function.keyword == "fn" and "for" in function.words:
            # A parameter or a local may hide one of the module's constants.
            pairs = pairwise(token.text for token in function.tokens)
            own = {after for word, after in pairs if word in ("var", "let", "const")}
            own |= {name for _, name, _ in function.fields}
            pieces += [module.code[position : function.start], _within(module, function.tokens, own)]
            position = function.end
    return "".join([*pieces, module.code[position:]])


def _within(module: Module, tokens: Sequence[Token], own: set[str]) -> str:
    """The text from the first of these tokens to the last, with inner loops unrolled before those around them."""
    code, pieces, copied, position = module.code, [], tokens[0].start, 0
    while position < len(tokens) - 1:
        start, position = position, position + 1
        if tokens[start].text != "for" or tokens[position].text != "(":
            continue
        opening = closing(tokens, position) + 1
        head = tokens[position + 1 : opening - 1]
        trips = _trips(module, head, own)
        if not trips or opening >= len(tokens) or tokens[opening].text != "{":
            continue
        position = closing(tokens, opening) + 1
        block = tokens[opening:position]
        first = _within(module, block, own)
        body = " ".join(first[1:-1].split())
        if trips * len(body) > MAX_UNROLLED_CHARACTERS or _may_change_course(block, head[1].text):
            pieces += [code[copied : block[0].start], first]
        else:
            declaration, _, step = (part.strip() for part in spelling(head).split(";"))
            lines = "\n" * code.count("\n", tokens[start].start, block[0].start)
            rest = f" {step}; {{ {body} }}" * (trips - 1)
            pieces += [code[copied : tokens[start].start], f"{{ {declaration}; {{{lines}{first[1:]}{rest} }}"]
        copied = block[-1].end
    return "".join([*pieces, code[copied : tokens[-1].end]])


def _trips(module: Module, tokens: Sequence[Token], own: set[str]) -> int | None:
    """None if they are unknown or too many, or if the counter would wrap or round differently than in Python."""
    head = _HEAD.fullmatch(" ".join(token.text for token in tokens))
    if head is None or not own.isdisjoint(f"{head['start']} {head['limit']} {head['by']}".split()):
        return None
    try:
        value, limit, by = (_number(module, head[part] or "1") for part in ("start", "limit", "by"))
    except ValueError:
        return None
    change = (head["change"] or head["count"][0]).replace(" ", "")
    if (change == "/" and by <= 0) or (change in ("<<", ">>") and not 0 <= by < 32):
        return None
    is_signed = change != "/" and "u32" not in head[0] and re.fullmatch(r"(- )?\d+i?", head["start"])
    for trips in range(MAX_TRIPS + 1):
        if not (-(1 << 31) if is_signed else 0) <= value < 1 << 31:
            break
        if not _TESTS[head["test"].replace(" ", "")](value, limit):
            return trips
        value = _STEPS[change](value, by)
    return None


def _number(module: Module, text: str) -> int:
    """An integer, or arithmetic on named constants that stays clear of what Python would round differently."""
    if not re.fullmatch(r"(- )?\d{1,9}[iu]?", text) and not any(word in module.declarations for word in text.split()):
        raise ValueError(text)
    named = [found for word in text.split() if word in module.declarations for found in module.used_by(word)]
    texts = [text, *(found.initialiser for found in named)]
    if any(found.keyword not in ("const", "override") for found in named) or (
        any("-" in each for each in texts) and any(re.search(r"[/%]|u32", each) for each in texts)
    ):
        raise ValueError(text)
    return module.integer(text)


def _may_change_course(body: Sequence[Token], name: str) -> bool:
    """Whether the body may jump, or write the counter or take its address. In doubt, it may."""
    words = [token.text for token in body if token.text not in ("(", ")")]
    return any(
        word in ("break", "continue")
        or (word == name and (words[i + 1] in _WRITES or words[i - 1] == "&" or words[i + 1 : i + 4] == [*">>="]))
        for i, word in enumerate(words[:-1])
    )
