"""Counts each CUDA kernel once, however many files include it and however many instances it has."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

from wgpuops.translator.front import syntax
from wgpuops.translator.translation import Translation

_CHOSEN = tomllib.loads(Path(__file__).with_name("instances.toml").read_text(encoding="utf-8"))
# What the translator refuses by design, so that a kernel that needs it is counted apart.
OUT_OF_SCOPE = re.compile(r"no double|inline PTX|tensor cores|cannot launch another")
# Where each kernel is defined, and its name.
Seen = set[tuple[Path, int, str]]


def kernel_names(translation: Translation, seen: Seen) -> Iterator[str]:
    """Every kernel that is not in `seen`, which gains them. A template stands for its first instance,
    or its first without doubles.
    """
    for unit in translation.units:
        for name in sorted(unit.kernels, key=lambda each: "double" in each):
            template = unit.templates.named.get(re.split(r"[<(]", name)[0])
            kernel = (template or unit.kernels[name]).declaration
            place = (Path(kernel.at.source.path).resolve(), kernel.at.offset, kernel.name)
            if place not in seen:
                seen.add(place)
                yield _instance(name, kernel) if name in unit.templates.named and kernel.template else name


def _instance(name: str, kernel: syntax.Declaration) -> str:
    chosen = _CHOSEN.get(f"{Path(kernel.at.source.path).name}:{name}", _CHOSEN.get(name))
    needed = [each for each in kernel.template or () if each.default is None]
    guessed = (
        "float" if each.type is None else "true" if "bool" in syntax.names_in(each.type) else "32" for each in needed
    )
    return f"{name}<{chosen or ', '.join(guessed)}>"
