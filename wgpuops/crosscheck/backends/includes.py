"""Follows a source's #include lines, for compilers that cannot be told where to look."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from wgpuops.translator.sources import read_text

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)


def _replace_includes(
    text: str, folders: Sequence[str], replacement: Callable[[Path], str], drops_missing: bool = False
) -> str:
    def replace(directive: re.Match[str]) -> str:
        header = next((path for folder in folders if (path := Path(folder, directive[1])).is_file()), None)
        return replacement(header.resolve()) if header else "" if drops_missing else directive[0]

    return _INCLUDE.sub(replace, text)


def pasted(text: str, folders: Sequence[str], seen: dict[Path, str]) -> str:
    """The text with each header in place of its first #include. `seen` gains the headers' own texts, in that order."""

    def paste(header: Path) -> str:
        if header in seen:
            return ""
        seen[header] = read_text(header)
        return pasted(seen[header], [str(header.parent), *folders], seen)

    return _replace_includes(text, folders, paste)


def copied(
    text: str, folders: Sequence[str], scratch: Path, copies: dict[Path, Path], drops_missing: bool = False
) -> str:
    """The text with each #include naming, by its whole path, a copy in `scratch` that does the same."""

    def copy(header: Path) -> str:
        if header not in copies:
            copies[header] = target = scratch / str(len(copies)) / header.name
            target.parent.mkdir()
            nearest = [str(header.parent), *folders]
            target.write_text(copied(read_text(header), nearest, scratch, copies, drops_missing), "utf-8")
        return f'#include "{copies[header].as_posix()}"'

    return _replace_includes(text, folders, copy, drops_missing)
