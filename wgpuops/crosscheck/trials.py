"""Runs a catalogue trial: through the original kernels, or through the library's ops."""

import functools
import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import wgpuops
from wgpuops.crosscheck import backends
from wgpuops.reference.catalogue import Dispatch, Library, Op, SourceFile, Trial
from wgpuops.translator.sources import Source, read_sources

# Runs one dispatch on these arguments, changing its arrays in place, and returns a sentence for each stray write.
Launcher = Callable[[Dispatch, list[Any]], Sequence[str]]


class Result(NamedTuple):
    values: NDArray[Any]
    stray_writes: tuple[str, ...] = ()


def launch_all(trial: Trial, launch: Launcher) -> Result:
    """Runs the trial's dispatches on copies of its arrays."""
    copies = {id(a): a.copy() for dispatch in trial.dispatches for a in dispatch.arguments if isinstance(a, np.ndarray)}
    stray: list[str] = []
    for dispatch in trial.dispatches:
        stray += launch(dispatch, [copies.get(id(argument), argument) for argument in dispatch.arguments])
    return Result(trial.read(copies[id(trial.output)]), tuple(stray))


def apply_ops(call: Op) -> Any:
    """The call made with the library's ops, as an Array."""
    return call.evaluate(functools.partial(getattr, wgpuops), lambda weight: wgpuops.Quantized(*weight))


class Originals:
    """A folder that holds the original files, as `wgpuops originals` lays it out."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser()
        self._sources = functools.cache(self._read)

    def require(self, file: SourceFile) -> None:
        self._sources(file)

    def program(self, library: Library) -> backends.Program:
        sources = {source.name: source.text for source in self._sources(library.file)}
        if missing := [name for name in library.strings if name not in sources]:
            raise ValueError(f"{self.folder / library.file.path} has no string {missing[0]}")
        text = "".join(sources[name] for name in library.strings or sources)
        name = library.strings[-1] if library.strings else library.file.path
        return backends.Program.of(library.file.language, text, dict(library.defines), name=name)

    def fingerprint(self, file: SourceFile) -> str:
        """The SHA-256 of the file's kernel text without its white space."""
        text = "".join(source.text for source in self._sources(file))
        return hashlib.sha256("".join(text.split()).encode()).hexdigest()

    def run(self, trial: Trial) -> Result:
        return launch_all(trial, self._launch)

    def _launch(self, dispatch: Dispatch, arguments: list[Any]) -> Sequence[str]:
        outcome = backends.run(
            self.program(dispatch.library),
            dispatch.kernel,
            arguments,
            grid=dispatch.grid,
            workgroup=dispatch.workgroup,
            constants=dispatch.constants,
        )
        for position, array in outcome.arrays.items():
            arguments[position][...] = array
        return outcome.stray_writes

    def _read(self, file: SourceFile) -> list[Source]:
        if not (path := self.folder / file.path).is_file():
            raise FileNotFoundError(f"{path} is missing; `wgpuops originals {self.folder}` downloads the originals")
        return read_sources(path, file.language)
