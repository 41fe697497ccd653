"""Unrolls short counted loops in WGSL text.

wgpu guards each loop of an untrusted shader with a counter of its own, which keeps drivers from unrolling it as the
original's compiler would. That costs a tiled matmul or a small filter more than half of its speed.
"""

import operator
import re

MAX_TRIPS = 32
# Longer than this, a loop's own cost hardly shows, and the shader would only be slower to compile.
MAX_UNROLLED_CHARACTERS = 8000

_HEAD = re.compile(
    r"""\bfor \s*\(\s* (?P<declaration> var \s+ (?P<name>\w+) \s* (?: :\s* (?P<type>[iu])32 \s*)?
                                        = \s* (?P<start>-?\d{1,9}) (?P<suffix>[iu]?) ) \s*;
        \s* (?P=name) \s* (?P<test>[<>]=?|!=) \s* (?P<limit>-?\d{1,9}) [iu]? \s*;
        \s* (?P<step> (?P=name) \s* (?: (?P<count>\+\+|--) | (?P<change>[-+*/]|<<|>>)= \s* (?P<by>\d{1,9}) [iu]? ) )
        \s*\)\s* \{""",
    re.VERBOSE | re.ASCII,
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
_BRACE = re.compile("[{}]")


def unrolled(code: str) -> str:
    """`code` has no comments. Its lines keep their numbers, and a counter stays a variable, so that nothing which
    was worked out at run time becomes a constant expression that WGSL might reject.
    """
    # From the last to the first, so that an inner loop is unrolled before the one around it.
    for head in reversed(list(_HEAD.finditer(code))):
        trips, end = _trips(head), _closing_brace(code, head.end())
        if not trips or end is None:
            continue
        body = " ".join(code[head.end() : end].split())
        if trips * len(body) > MAX_UNROLLED_CHARACTERS or _may_change_course(body, head["name"]):
            continue
        declaration, step = (" ".join(head[part].split()) for part in ("declaration", "step"))
        first = f"{{ {declaration}; {{" + "\n" * head[0].count("\n") + code[head.end() : end + 1]
        code = code[: head.start()] + first + f" {step}; {{ {body} }}" * (trips - 1) + " }" + code[end + 1 :]
    return code


def _trips(head: re.Match[str]) -> int | None:
    """None if they are too many, or if the counter would wrap or round differently than in Python."""
    change, by = head["change"] or head["count"][0], int(head["by"] or 1)
    if (change == "/" and not by) or (change in ("<<", ">>") and by >= 32):
        return None
    least = 0 if "u" in (head["type"], head["suffix"]) or change == "/" else -(1 << 31)
    value = int(head["start"])
    for trips in range(MAX_TRIPS + 1):
        if not least <= value < 1 << 31:
            break
        if not _TESTS[head["test"]](value, int(head["limit"])):
            return trips
        value = _STEPS[change](value, by)
    return None


def _closing_brace(code: str, start: int) -> int | None:
    depth = 1
    for brace in _BRACE.finditer(code, start, start + 4 * MAX_UNROLLED_CHARACTERS):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.start()
    return None


def _may_change_course(body: str, name: str) -> bool:
    """Whether the body may jump, or write the counter or take its address. In doubt, it may."""
    written = rf"\b{name}[ )]*(=(?!=)|[-+*/%&|^]=|<<=|>>=|\+\+|--)"
    return bool(re.search(rf"\b(break|continue)\b|{written}|(?<!&)&[ (]*{name}\b", body))
