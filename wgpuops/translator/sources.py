"""Reads kernel source: plain files, and kernels that a C++ host keeps in string literals."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

Language = Literal["opencl", "metal", "glsl", "cuda"]
LANGUAGES: tuple[Language, ...] = get_args(Language)

SUFFIX_LANGUAGES: dict[str, Language] = {
    ".cl": "opencl",
    ".metal": "metal",
    ".comp": "glsl",
    ".glsl": "glsl",
    ".cu": "cuda",
    ".cuh": "cuda",
}
HOST_SUFFIXES = frozenset({".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".m", ".mm"})
MAX_FILE_BYTES = 16 * 2**20

_ENTRY_POINTS: dict[Language, re.Pattern[str]] = {
    "glsl": re.compile(r"^[ \t]*#[ \t]*version[ \t]+\d+|\blayout\s*\(\s*(?:local_size|binding|std4|set)", re.MULTILINE),
    "opencl": re.compile(r"\b__kernel\b|\bget_(?:global|local|group)_id\b"),
    "metal": re.compile(r"\bkernel\s+void\b|\[\[\s*kernel\s*\]\]"),
    "cuda": re.compile(r"\b__global__\b"),
}
# Every branch also accepts an unterminated token, so that scanning stays linear in the size of the file.
_HOST_TOKENS = re.compile(
    r"""
      (?P<ignored> \s+ | @ | //[^\n]* | /\*.*?(?:\*/|\Z) | \#(?:\\\n|[^\n])* )
    | (?:u8)?R"(?P<delimiter>[^\s()\\]{0,16})\((?P<raw>.*?)(?:\)(?P=delimiter)"|(?P<open_raw>\Z))
    | (?:u8)?"(?P<quoted>(?>(?:[^"\\\n]|\\.)*))(?P<closed>"?)
    | (?P<name> [A-Za-z_]\w* )
    | (?P<other> \d[\w.']* | '(?>(?:[^'\\\n]|\\.)*)'? | . )
    """,
    re.VERBOSE | re.DOTALL,
)
_PIECES = re.compile(r"\\(?:[0-7]{1,3}|x[0-9a-fA-F]{1,2}|.)|[^\\]+", re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", "r": "", "v": " ", "f": " ", "\n": ""}


@dataclass(frozen=True)
class Source:
    """One unit of kernel text, and where it came from."""

    path: str
    name: str
    """The file's stem, or the C++ variable that held the text."""
    language: Language | None
    """None for a C++ string with no kernel in it, such as a block of shared macros."""
    text: str
    lines: tuple[int, ...] = ()
    """For a C++ string, the file's line on which each line of `text` starts."""

    def file_line(self, line: int) -> int:
        """The line of the file that holds `line` of the text; both count from 1."""
        return self.lines[min(max(line, 1), len(self.lines)) - 1] if self.lines else line


def read_text(path: str | os.PathLike[str]) -> str:
    """A source file's text, without a byte-order mark and with plain newlines."""
    path = Path(path)
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise ValueError(f"{path} has {size} bytes; the limit for a source file is {MAX_FILE_BYTES}")
    # Kernel languages are ASCII outside comments, so replacing other encodings' bytes changes no meaning.
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError(f"{path} holds NUL bytes, so it is binary or UTF-16; save it as UTF-8")
    return text


def read_sources(path: str | os.PathLike[str], language: str | None = None) -> list[Source]:
    """A kernel file as one source, or every named string of a C++ file. `language` overrides what the file suggests."""
    path = Path(path)
    chosen = None if language is None else parse_language(language)
    text = read_text(path)
    suffix = path.suffix.lower()
    if suffix in HOST_SUFFIXES:
        strings = embedded_sources(text, str(path), chosen)
        if any(source.language for source in strings):
            return strings
        if chosen is None:
            raise ValueError(f"{path} has no string literal that holds a CUDA, Metal, OpenCL or GLSL kernel")
    chosen = chosen or SUFFIX_LANGUAGES.get(suffix)
    if chosen is None:
        raise ValueError(
            f"cannot tell the language of {path}: use one of {', '.join(SUFFIX_LANGUAGES)}, or name the language"
        )
    return [Source(str(path), path.stem, chosen, text)]


def parse_language(name: str) -> Language:
    """The language that `name` spells, in any case."""
    for language in LANGUAGES:
        if name.lower() == language:
            return language
    raise ValueError(f"unknown language {name!r}; choose from {', '.join(LANGUAGES)}")


def detect_language(text: str) -> Language | None:
    """The language of the kernels in `text`, or None if it has none."""
    return next((language for language, entry in _ENTRY_POINTS.items() if entry.search(text)), None)


def embedded_sources(host_text: str, path: str, language: Language | None = None) -> list[Source]:
    """Each run of string literals that C++ text gives to a variable, in file order."""
    sources = []
    for name, pieces in _named_strings(host_text, path):
        text = "".join(piece for piece, _ in pieces)
        found = detect_language(text)
        sources.append(Source(path, name, found and (language or found), text, _line_starts(pieces)))
    return sources


def _named_strings(host_text: str, path: str) -> Iterator[tuple[str, list[tuple[str, int]]]]:
    """Yields a variable's name with its text, as pieces that each lie on one numbered line of the file."""
    line, name, previous, in_brackets = 1, "", "", False
    pieces: list[tuple[str, int]] = []
    for token in _HOST_TOKENS.finditer(host_text + "\n;"):
        if token["open_raw"] is not None or token["closed"] == "":
            raise ValueError(f"{path}:{line}: this string literal is never closed")
        if token["raw"] is not None or token["quoted"] is not None:
            if name and previous in ("=", "(", "{"):
                pieces += (
                    _raw_pieces(token["raw"], line) if token["quoted"] is None else _unescaped(token["quoted"], line)
                )
        elif token["ignored"] is None:
            if pieces:
                yield name, pieces
                pieces = []
            # In `std::string name = std::string(...)` and `char name[SIZE] =`, later names are not the variable.
            if token["name"] and previous != "=" and not in_brackets:
                name = token["name"]
            if previous != "=" or token[0] in ";,{}":
                previous = token[0]
            in_brackets = token[0] == "[" or (in_brackets and token[0] != "]")
        line += token[0].count("\n")


def _raw_pieces(body: str, line: int) -> list[tuple[str, int]]:
    return [(piece, line + offset) for offset, piece in enumerate(re.findall(r"[^\n]*\n|[^\n]+", body))]


def _unescaped(body: str, line: int) -> list[tuple[str, int]]:
    pieces = []
    for written in _PIECES.findall(body):
        if written[0] != "\\":
            pieces.append((written, line))
        elif written[1] in "01234567":
            pieces.append((chr(int(written[1:], 8)).strip("\0"), line))
        elif written[1] == "x" and written[2:]:
            pieces.append((chr(int(written[2:], 16)).strip("\0"), line))
        else:
            pieces.append((_ESCAPES.get(written[1], written[1]), line))
            line += written[1] == "\n"
    return pieces


def _line_starts(pieces: Sequence[tuple[str, int]]) -> tuple[int, ...]:
    starts, at_start = [], True
    for piece, line in pieces:
        if piece:
            if at_start:
                starts.append(line)
            at_start = piece.endswith("\n")
    return tuple(starts)
