"""Splits WGSL text into tokens, for everything that reads or edits a user's shader."""

import re
from collections.abc import Sequence
from typing import NamedTuple

# `>>` and `>=` stay in pieces, since `>` may close a template's arguments.
_TOKEN = re.compile(
    r"""\s*+(?: (?P<comment> //[^\n]* | /\* )
              | ( \.?\d(?>(?:(?<=[pP])[-+]|(?<=[\d.][eE])[-+](?=\d)|[\w.])*)
                | \w+ | <<= | << | \+\+ | -- | && | \|\| | -> | [-+*/%&|^<=!]= | \S ) )""",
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
