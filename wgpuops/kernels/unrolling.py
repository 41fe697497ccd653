"""Unrolls short counted loops in WGSL text, and in a translation several turns at a time of the other small ones.

wgpu guards each loop of an untrusted shader with a counter of its own, which keeps drivers from unrolling it as the
original's compiler would. That costs a tiled matmul or a small filter more than half of its speed.
"""

import operator
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from wgpuops.kernels.module import Declaration, Module
from wgpuops.kernels.tokens import Token, closing, spelling

MAX_TRIPS = 32
# Longer than this, a loop's own cost hardly shows, and the shader would only be slower to compile.
MAX_UNROLLED_CHARACTERS = 8000
# A loop that stays is unrolled in part if its body is this small: by up to this much if its trips are known, and
# otherwise by this much if it uses a buffer, so that several loads are under way at once.
_SMALL_CHARACTERS, _KNOWN_TURNS, _UNKNOWN_TURNS = 500, 16, 4
_MOST_COUNTED = 4096

# Of a loop's head with one space between its tokens.
_HEAD = re.compile(
    r"""var \s (?P<name>\w+) \s (?: :\s [iu]32 \s)? = \s (?P<start>[^;]+) \s;
        \s (?: (?P=name) | u32 \s \( \s (?P=name) \s \) ) \s (?P<test><=?|>(?:\s=)?|!=) \s (?P<limit>[^;]+) \s;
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
_PURE = frozenset(("i32", "u32", "min", "max"))
_POINTER = re.compile(r"\bptr\b|=[\s(]*&")


class _Names(NamedTuple):
    """What one function's names stand for."""

    own: set[str]
    """Its parameters and locals, which may hide one of the module's constants."""
    steady: set[str] | None
    """Those whose values nothing can change. None if no loop is to be unrolled in part."""


def unrolled(module: Module, in_part: bool = False) -> str:
    """The module's code. Its lines keep their numbers, and a counter stays a variable, so that nothing which was
    worked out at run time becomes a constant expression that WGSL might reject.
    """
    pieces, position = [], 0
    for function in module.declarations.values():
        if function.keyword == "fn" and "for" in function.words:
            names = _names(module, function, in_part)
            pieces += [module.code[position : function.start], _within(module, function.tokens, names)]
            position = function.end
    return "".join([*pieces, module.code[position:]])


def _names(module: Module, function: Declaration, in_part: bool) -> _Names:
    pairs = list(pairwise(token.text for token in function.tokens))
    own = {after for word, after in pairs if word in ("var", "let", "const")} | {name for _, name, _ in function.fields}
    declared = module.declarations.values()
    # Through a pointer, what a `let` names could change.
    if (
        not in_part
        or _POINTER.search(function.rest)
        or ("var", "<") in pairs
        or any(each.keyword == "alias" for each in declared)
    ):
        return _Names(own, None)
    fixed = ((), ("uniform",), ("storage",), ("storage", "read"))
    changing = {after for word, after in pairs if word == "var"}
    changing |= {each.name for each in declared if each.keyword == "fn" or each.space not in fixed}
    return _Names(own, (own | module.declarations.keys() | _PURE) - changing)


def _within(module: Module, tokens: Sequence[Token], names: _Names) -> str:
    """The text from the first of these tokens to the last, with inner loops unrolled before those around them."""
    code, pieces, copied, position = module.code, [], tokens[0].start, 0
    while position < len(tokens) - 1:
        start, position = position, position + 1
        if tokens[start].text != "for" or tokens[position].text != "(":
            continue
        opening = closing(tokens, position) + 1
        head = tokens[position + 1 : opening - 1]
        if opening >= len(tokens) or tokens[opening].text != "{":
            continue
        trips, block = _trips(module, head, names.own), tokens[opening : closing(tokens, opening) + 1]
        if not trips or trips > MAX_TRIPS:
            if several := _in_part(module, head, block, trips, names):
                lines = "\n" * code.count("\n", tokens[start].start, block[-1].start)
                pieces += [code[copied : tokens[start].start], several, lines]
                copied = block[-1].end
            continue
        position = opening + len(block)
        first = _within(module, block, names)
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


def _in_part(
    module: Module, head: Sequence[Token], block: Sequence[Token], trips: int | None, names: _Names
) -> str | None:
    """The loop on one line, taking several turns at a time. None if that is unsafe or not worth it."""
    if names.steady is None or trips == 0 or len(head) < 2 or head[0].text != "var":
        return None
    name, body, words = head[1].text, spelling(block), {token.text for token in block}
    has_more = any(word in ("for", "while", "loop") or word.endswith("Barrier") for word in words)
    if len(body) > _SMALL_CHARACTERS or has_more or _may_change_course(block, name):
        return None
    declaration, test, step = (part.strip() for part in spelling(head).split(";"))
    if trips:
        turns = max(count for count in range(1, _KNOWN_TURNS + 1) if trips % count == 0)
        return f"for ({spelling(head)}) {{ {f' {step}; '.join([body] * turns)} }}"
    read = set(re.findall(r"(?<![.\w])[^\W\d]\w*", f"{test} {step}")) - {name}
    uses_buffer = any(found.space[:1] == ("storage",) for word in words if (found := module.declarations.get(word)))
    saved = f"{name}_before_look"
    if not (test and re.match(rf"{name}\b", step) and read <= names.steady and uses_buffer) or saved in module.code:
        return None
    # Nothing but the counter decides whether the next few turns will run, so they can be counted ahead.
    look = f"if !({test}) {{ {name} = {saved}; break; }} {step}; " * _UNKNOWN_TURNS
    several = f"loop {{ let {saved} = {name}; {look}{name} = {saved}; {f'{body} {step}; ' * _UNKNOWN_TURNS}}}"
    return f"{{ {declaration}; {several} for (; {test}; {step}) {body} }}"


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
    for trips in range(_MOST_COUNTED + 1):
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
