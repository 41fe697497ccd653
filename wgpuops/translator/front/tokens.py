"""Splits source text into tokens that remember where they came from."""

import re
from typing import NamedTuple

from wgpuops.translator.errors import TranslationError
from wgpuops.translator.sources import Source

# Every branch also accepts an unterminated token, so that scanning stays linear in the size of the text.
# Atomic groups, because Python before 3.11.5 mismatches a possessive repeat of a group.
_TOKEN = re.compile(
    r"""
      (?P<name> [A-Za-z_][A-Za-z0-9_]* )
    | (?P<space> (?> (?: [^\S\n] | \\[ \t]*\n | //(?>(?:\\\n|[^\n])*) | /\*.*?\*/ )+ ) )
    | (?P<newline> \n )
    | (?P<number> \.?[0-9](?>(?:[eEpP][+-]|[A-Za-z0-9_.]|'[0-9A-Fa-f])*) )
    | (?P<open_comment> /\* )
    | (?P<symbol> <<= | >>= | \.\.\. | \+\+ | -- | << | >> | && | \|\| | \^\^ | -> | :: | \#\# | [-+*/%&|^<>=!]= )
    | (?P<string> "(?>(?:[^"\\\n]|\\.)*)"? )
    | (?P<character> '(?>(?:[^'\\\n]|\\.)*)'? )
    | (?P<other> . )
    """,
    re.VERBOSE | re.DOTALL,
)


class Token(NamedTuple):
    kind: str
    text: str
    source: Source
    offset: int
    spaced: bool = False
    # The macros whose expansion made this token; they do not expand again inside it.
    hidden: frozenset[str] = frozenset()

    def error(self, reason: str) -> TranslationError:
        text = self.source.text
        start = text.rfind("\n", 0, self.offset) + 1
        end = text.find("\n", start)
        line = self.source.file_line(text.count("\n", 0, start) + 1)
        shown = text[start:] if end < 0 else text[start:end]
        return TranslationError(reason, self.source.path, line, self.offset - start + 1, shown)


def start_of(source: Source) -> Token:
    return Token("end", "", source, 0)


def token_lines(source: Source) -> list[list[Token]]:
    """The tokens of each line that has any, with continued lines joined and comments dropped."""
    lines: list[list[Token]] = [[]]
    spaced = False
    for match in _TOKEN.finditer(source.text):
        kind = match.lastgroup or ""
        if kind == "space":
            spaced = True
        elif kind == "newline":
            spaced = True
            if lines[-1]:
                lines.append([])
        else:
            token = Token(kind, match[0], source, match.start(), spaced)
            if kind == "open_comment":
                raise token.error("this comment is never closed")
            lines[-1].append(token)
            spaced = False
    return lines if lines[-1] else lines[:-1]


def pasted(left: Token, right: Token) -> Token:
    match = _TOKEN.fullmatch(left.text + right.text)
    if match is None or match.lastgroup in ("space", "open_comment"):
        raise left.error(f"pasting '{left.text}' and '{right.text}' does not make a token")
    return left._replace(kind=match.lastgroup or "", text=match[0])
