"""Source files, each translated once, with every kernel beside its original."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from wgpuops import kernels
from wgpuops.crosscheck import backends
from wgpuops.crosscheck.pairing import Pair, program_of
from wgpuops.translator.errors import TranslationError
from wgpuops.translator.profiles import load_profile
from wgpuops.translator.sources import HOST_SUFFIXES, SUFFIX_LANGUAGES, Source, read_sources
from wgpuops.translator.translation import NoKernels, as_folders, translate

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Options:
    """As `wo.translate` takes them. The original gets them too."""

    language: str | None = None
    defines: Mapping[str, object] | None = None
    include_dirs: Sequence[PathLike] = ()
    profile: PathLike | None = None
    constants: Mapping[Any, Any] = field(default_factory=dict)


class KernelFile:
    def __init__(self, path: PathLike, options: Options) -> None:
        self.translation = translate(path, **vars(options))
        self._path, self._options, self._profile = path, options, load_profile(options.profile)
        self._sources = read_sources(path, options.language)
        self._programs: dict[Source, backends.Program] = {}

    def pair(self, name: str, wgsl: PathLike | None = None) -> Pair:
        """`wgsl`, text or a path, takes the translation's place: an edited one, or a port with the same arguments."""
        kernel, source = self.translation[name], self.translation.sources[name]
        if source not in self._programs:
            folders = as_folders(self._options.include_dirs)
            self._programs[source] = program_of(source, self._sources, self._profile, self._options.defines, folders)
        at_width = partial(self._at_width, name) if source.language == "glsl" else None
        pair = Pair(kernel, self._programs[source], at_width=at_width)
        if wgsl is None:
            return pair
        file = kernels.wgsl_file(wgsl)
        try:
            text = file.read_text(encoding="utf-8-sig") if file else str(wgsl)
        except UnicodeError:
            raise ValueError(f"{file} is not UTF-8 text; save it as UTF-8") from None
        edited = kernels.edited(kernel, text)
        return pair._replace(kernel=edited) if edited else pair._replace(port=kernels.kernel(text))

    def _at_width(self, name: str, width: int) -> kernels.Kernel:
        """GLSL cannot ask for a width, but the translator takes OpenCL's attribute in any language."""
        defines = {**(self._options.defines or {}), "main": f"__attribute__((intel_reqd_sub_group_size({width}))) main"}
        return translate(self._path, **vars(replace(self._options, defines=defines)))[name]


class Entry(NamedTuple):
    path: Path
    name: str | None
    """None if the whole file was refused."""
    result: Pair | ValueError


def entries(path: Path, options: Options) -> Iterator[Entry]:
    """Every kernel of a file, or of the files under a folder."""
    load_profile(options.profile)  # A bad one is bad usage, not a fault of some file.
    suffixes = *SUFFIX_LANGUAGES, *HOST_SUFFIXES
    found = (each for each in sorted(path.rglob("*")) if each.suffix.lower() in suffixes and not each.is_dir())
    for file in found if path.is_dir() else [path]:
        if file is not path and not file.is_file():
            yield Entry(file, None, ValueError("this is a link to nothing" if not file.exists() else "this is no file"))
            continue
        try:
            read = KernelFile(file, options)
        except ValueError as error:
            is_refusal = isinstance(error, TranslationError)
            if file is path and not is_refusal:
                raise
            # Most of a folder's C++ holds no kernel, and neither do the files that others include.
            holds_none = isinstance(error, NoKernels) or (file.suffix.lower() in HOST_SUFFIXES and not is_refusal)
            if not holds_none:
                yield Entry(file, None, error)
            continue
        for name in read.translation.sources:
            try:
                yield Entry(file, name, read.pair(name))
            except TranslationError as error:
                yield Entry(file, name, error)
