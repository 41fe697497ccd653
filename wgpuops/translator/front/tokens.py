"""Splits source text into tokens that remember where they came from."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from wgpuops.translator.errors import TranslationError
from wgpuops.translator.sources import Source

# Every branch also accepts an unterminated token, so that scanning stays linear in the size of the text.
# Atomic groups, because Python before 3.11.5 mismatches a possessive repeat of a group.
_TOKEN = re.compile(
    r"""
      (?P<raw> R"(?P<delimiter>[^\s()\\"]{0,16})\(.*?(?:\)(?P=delimiter)"|\Z) )
    | (?P<name> [A-Za-z_][A-Za-z0-9_]* )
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
_COMMENT = re.compile(r"//(?>(?:\\\n|[^\n])*)|/\*.*?\*/", re.DOTALL)
_COMMENT_MARKS = re.compile(r"^\s*(//+|/\*+|\*+(?!/)) ?|\s*\*+/\s*$")


@dataclass(slots=True, eq=False)
class Token:
    kind: str
    text: str
    source: Source
    offset: int
    spaced: bool = False
    # The macros whose expansion made this token; they do not expand again inside it.
    hidden: frozenset[str] = frozenset()
    # The comments before it, with an empty line wherever the source has one, and those after it on its line.
    comment: str = ""
    remark: str = ""
    # The name of the macro that stands for just this number, as the source defines it.
    macro: "Token | None" = None
    # Its place among the tokens that the preprocessor gives, which says what has been declared before it.
    index: int = 0
    # Why the code that starts here or comes next may not be what the compiler would see; see front/headers.py.
    doubt: str = ""

    def but(self, kind: str, text: str) -> "Token":
        return Token(kind, text, self.source, self.offset, self.spaced, self.hidden)

    def error(self, reason: str, kind: type[TranslationError] = TranslationError) -> TranslationError:
        text = self.source.text
        start = text.rfind("\n", 0, self.offset) + 1
        end = text.find("\n", start)
        line = self.source.file_line(text.count("\n", 0, start) + 1)
        shown = text[start:] if end < 0 else text[start:end]
        return kind(reason, self.source.path, line, self.offset - start + 1, shown)


def start_of(source: Source) -> Token:
    return Token("end", "", source, 0)


def numbered(tokens: list[Token], source: Source, first: int = 0) -> list[Token]:
    """As a parser takes them: each with its index, and an end after them."""
    tokens = [*tokens, tokens[-1].but("end", "") if tokens else start_of(source)]
    for index, token in enumerate(tokens, first):
        token.index = index
    return tokens


def comment_text(comments: str) -> str:
    """Without their marks. WGSL ends a line at more characters than C does; splitlines knows them all."""
    first, *rest = [_COMMENT_MARKS.sub("", line).rstrip() for line in comments.splitlines()] or [""]
    return "\n".join([first, textwrap.dedent("\n".join(rest))]).strip("\n")


def token_lines(source: Source) -> list[list[Token]]:
    """The tokens of each line that has any, with continued lines joined."""
    line: list[Token] = []
    lines, spaced, comment, is_blank = [line], False, "", False
    for match in _TOKEN.finditer(source.text):
        kind = match.lastgroup or ""
        if kind == "space":
            spaced = True
            if "/" in match[0]:
                text, is_blank = "\n".join(map(comment_text, _COMMENT.findall(match[0]))), False
                if line:
                    line[-1].remark = text
                else:
                    comment += text + "\n"
        elif kind == "newline":
            spaced = True
            if line:
                lines.append(line := [])
            elif is_blank and comment:
                comment += "\n"
            is_blank = True
        else:
            token = Token("string" if kind == "raw" else kind, match[0], source, match.start(), spaced, comment=comment)
            if kind == "open_comment":
                raise token.error("this comment is never closed")
            line.append(token)
            spaced, comment = False, ""
    return lines if line else lines[:-1]


def heading(token: Token) -> str:
    """The comment that touches the top of a declaration outside functions."""
    return token.comment.rpartition("\n\n")[2].strip("\n")


def spelled(tokens: Sequence[Token]) -> str:
    """With the same spaces however the source has them, as in `sum<unsigned int, 4>`."""
    return re.sub(r"(?<![\w,]) | (?!\w)(?<!, )", "", " ".join(token.text for token in tokens))


def pasted(left: Token, right: Token) -> Token:
    match = _TOKEN.fullmatch(left.text + right.text)
    if match is None or match.lastgroup in ("space", "open_comment"):
        raise left.error(f"pasting '{left.text}' and '{right.text}' does not make a token")
    return left.but(match.lastgroup or "", match[0])
