"""`wo.translate`."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from wgpuops.kernels import Kernel
from wgpuops.kernels.calling import Form
from wgpuops.translator.errors import TranslationError
from wgpuops.translator.front.tokens import start_of
from wgpuops.translator.profiles import load_profile
from wgpuops.translator.sources import Source, detect_language, parse_language, read_sources
from wgpuops.translator.unit import Unit

PathLike = str | os.PathLike[str]


class Translation:
    """The kernels of one file. Each is translated when it is first asked for."""

    def __init__(
        self, units: Sequence[Unit], unread: Sequence[tuple[Source, TranslationError]], constants: Mapping[Any, Any]
    ) -> None:
        self.units = units
        counts = Counter(name for unit in units for name in unit.kernels)
        # The same name in two strings of one C++ file gets the string's name in front.
        self._origins = {
            name if counts[name] == 1 else f"{unit.source.name}.{name}": (unit, name)
            for unit in units
            for name in unit.kernels
        }
        self._results: dict[str, Kernel | TranslationError] = {source.name: error for source, error in unread}
        self._constants = dict(constants)
        self.sources = {name: unit.source for name, (unit, _) in self._origins.items()}
        self.sources |= {source.name: source for source, _ in unread}

    def __repr__(self) -> str:
        return f"Translation({', '.join(self.sources)})"

    def __getitem__(self, name: str) -> Kernel:
        """A CUDA template's instance may be any, such as "reduce<float, 256>"."""
        result = self._result(name)
        if isinstance(result, TranslationError):
            raise result
        return result

    def __contains__(self, name: object) -> bool:
        return name in self.sources or (isinstance(name, str) and self._add_instance(name))

    def _add_instance(self, name: str) -> bool:
        for unit in self.units:
            if own_name := unit.instance(name):
                self._origins[name], self.sources[name] = (unit, own_name), unit.source
                return True
        return False

    @property
    def kernels(self) -> dict[str, Kernel]:
        return {name: result for name in self.sources if isinstance(result := self._result(name), Kernel)}

    @property
    def failures(self) -> dict[str, TranslationError]:
        return {name: result for name in self.sources if isinstance(result := self._result(name), TranslationError)}

    def _result(self, name: str) -> Kernel | TranslationError:
        if name not in self:
            raise KeyError(f"there is no kernel {name!r}; this source has {', '.join(self.sources)}")
        if name not in self._results:
            unit, own_name = self._origins[name]

            def variant(aliases: Sequence[Sequence[int]], constants: dict[Any, Any]) -> Form:
                return _form(unit, own_name, {**self._constants, **constants}, aliases)

            try:
                form = variant((), {})
                self._results[name] = Kernel(form.wgsl, form.interface, variant, form=form)
            except TranslationError as error:
                self._results[name] = error.with_traceback(None)
        return self._results[name]


def _form(unit: Unit, name: str, constants: Mapping[Any, Any], aliases: Sequence[Sequence[int]]) -> Form:
    wgsl, interface, width = unit.translate(name, constants, aliases)

    @cache
    def native() -> str | None:
        own, other, _ = unit.translate(name, constants, aliases, width)
        return own if replace(other, workgroup_bytes=0) == replace(interface, workgroup_bytes=0) else None

    return Form(wgsl, interface, width, native if width else None)


def translate(
    path: PathLike | None = None,
    *,
    source: str | None = None,
    language: str | None = None,
    defines: Mapping[str, object] | None = None,
    include_dirs: Sequence[PathLike] = (),
    profile: PathLike | None = None,
    constants: Mapping[Any, Any] | None = None,
) -> Translation:
    """Translate the CUDA, Metal, OpenCL or GLSL kernels in a file, or in `source`, to WGSL.

    `defines` and `include_dirs` are the compiler's -D and -I. `profile` adds what a host engine defines: "mnn", "ncnn"
    or a TOML file. `constants` changes the defaults of specialisation constants, by name or id.
    """
    if (path is None) == (source is None):
        raise TypeError("translate takes either a path or source=, and not both")
    sources = [_text_source(source or "", language)] if path is None else read_sources(path, language)
    host, folders = load_profile(profile), as_folders(include_dirs)
    units, unread = [], []
    for each in sources:
        try:
            if each.language is not None:
                units.append(Unit(each, host.preludes(each, sources), host.defines(each, defines), folders))
        except TranslationError as error:
            unread.append((each, error))
    if not any(unit.kernels for unit in units):
        raise unread[0][1] if unread else NoKernels(*start_of(sources[0]).error("there is no kernel here").args)
    return Translation(units, unread, constants or {})


class NoKernels(TranslationError):
    """The source is sound but holds no kernel, like a file that others include."""


def _text_source(text: str, language: str | None) -> Source:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    text = text.replace("\0", "\ufffd")
    chosen = detect_language(text) if language is None else parse_language(language)
    if chosen is None:
        raise ValueError("cannot tell the language of this source; pass language='cuda', 'opencl', 'metal' or 'glsl'")
    return Source("<source>", "source", chosen, text)


def as_folders(paths: PathLike | Sequence[PathLike]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(each) for each in paths]
