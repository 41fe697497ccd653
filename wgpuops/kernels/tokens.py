"""Splits WGSL text into tokens, for everything that reads or edits a user's shader."""

import re
from collections.abc import Sequence
from typing import NamedTuple

# `>>` and `>=` stay in pieces, since `>` may close a template's arguments.
# A name may hold marks, such as a combining accent, that are no word characters to Python.
_TOKEN = re.compile(
    r"""[\s\u200e\u200f]*+
        (?: (?P<comment> //[^\n\v\f\r\x85\u2028\u2029]* | /\* )
          | ( \.?\d(?>(?:(?<=[pP])[-+]|(?<=[\d.][eE])[-+](?=\d)|[\w.])*)
            | (?:\w|[^\0-\x7f\s\u200e\u200f])+ | <<= | << | \+\+ | -- | && | \|\| | -> | [-+*/%&|^<=!]= | \S ) )""",
    re.VERBOSE,
)
_HEXADECIMAL_INTEGER = re.compile(r"0[xX][\da-fA-F]*[eE](?=[-+])")
_COMMENT_MARK = re.compile(r"/\*|\*/")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Token(NamedTuple):
    text: str
    start: int
    end: int


def tokenize(text: str) -> tuple[list[Token], str]:
    """The tokens, and the text with spaces in place of its comments, which nest in WGSL."""
    tokens: list[Token] = []
    pieces, copied, position = [], 0, 0
    while found := _TOKEN.match(text, position):
        start, position = found.span(found.lastindex or 0)
        if found["comment"] is None:
            if text[start] == "0" and (digits := _HEXADECIMAL_INTEGER.match(text, start)):
                position = digits.end()
            tokens.append(Token(text[start:position], start, position))
            continue
        depth = int(found["comment"] == "/*")
        while depth:
            mark = _COMMENT_MARK.search(text, position)
            position, depth = (mark.end(), depth + (1 if mark[0] == "/*" else -1)) if mark else (len(text), 0)
        pieces += [text[copied:start], "\n".join(" " * len(line) for line in text[start:position].split("\n"))]
        copied = position
    return tokens, "".join([*pieces, text[copied:]])


def closing(tokens: Sequence[Token], opening: int) -> int:
    """The position of the bracket that closes the one at `opening`, or the number of tokens if none does."""
    opener, depth = tokens[opening].text, 0
    closer = _CLOSERS[opener]
    for position in range(opening, len(tokens)):
        text = tokens[position].text
        depth += (text == opener) - (text == closer)
        if not depth:
            return position
    return len(tokens)


def template_lists(tokens: Sequence[Token]) -> dict[int, int]:
    """The position of the `>` for each `<` that opens a template list, by the rule in WGSL's specification."""
    found: dict[int, int] = {}
    # Each `<` that may yet turn out to open one, and the depth of the brackets around it.
    pending: list[tuple[int, int]] = []
    depth, compares_until = 0, -1
    for position, (text, start, end) in enumerate(tokens):
        if text == "<" and position and tokens[position - 1].text.isidentifier():
            pending.append((position, depth))
        elif text == ">" and pending and pending[-1][1] == depth:
            found[pending.pop()[0]] = position
        elif text == ">":
            compares_until = end
        elif text in ("(", "["):
            depth += 1
        elif text in (")", "]", "&&", "||"):
            pending = [each for each in pending if each[1] < depth]
            depth = max(depth - (text in ")]"), 0)
        elif text in (";", "{", ":") or (
            text[-1] == "=" and text not in ("==", "!=", "<=") and start != compares_until
        ):
            pending, depth = [], 0
    return found


def split(tokens: Sequence[Token]) -> list[Sequence[Token]]:
    """The items between commas that no bracket encloses."""
    items, start, angles, brackets = [], 0, 0, 0
    for position, token in enumerate(tokens):
        brackets += (token.text in ("(", "[")) - (token.text in (")", "]"))
        if not brackets:
            angles += (token.text == "<") - (token.text == ">")
            if token.text == "," and angles <= 0:
                items.append(tokens[start:position])
                start = position + 1
    return [item for item in [*items, tokens[start:]] if item]


def spelling(tokens: Sequence[Token]) -> str:
    """The tokens on one line, with a space wherever the text had a gap."""
    gaps = (" " * (token.start > before.end) for before, token in zip([*tokens[:1], *tokens], tokens, strict=False))
    return "".join(gap + token.text for gap, token in zip(gaps, tokens, strict=True))
