"""The WGSL functions that the passes call by name. A translation holds those that it uses."""

from collections.abc import Set
from functools import cache
from importlib.resources import files
from itertools import takewhile

from wgpuops.kernels.module import Module


@cache
def _module() -> Module:
    own = files("wgpuops.translator.library") / "helpers.wgsl"
    shared = (files("wgpuops.wgsl.math") / name for name in ("int64.wgsl", "rounding.wgsl"))
    return Module("\n".join(each.read_text("utf-8") for each in (own, *shared)))


def names() -> Set[str]:
    return _module().declarations.keys()


def texts(called: Set[str]) -> list[str]:
    """Each with the comment above it."""
    module = _module()
    needed = {each.name for name in called & names() for each in module.used_by(name)}
    return [
        _comment_above(module.text[: each.start]) + module.text[each.start : each.end]
        for each in module.declarations.values()
        if each.name in needed
    ]


def _comment_above(text: str) -> str:
    lines = takewhile(lambda line: line.startswith("//"), reversed(text.splitlines(keepends=True)))
    return "".join(reversed(list(lines)))
