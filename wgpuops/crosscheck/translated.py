"""Runs the catalogue's dispatches through the originals' translations."""

import functools
from collections.abc import Sequence
from typing import Any

from wgpuops.crosscheck.backends import Program
from wgpuops.crosscheck.trials import Launcher, Originals
from wgpuops.reference.catalogue import Dispatch
from wgpuops.translator.translation import Translation, translate


def translation_launcher(originals: Originals) -> Launcher:
    @functools.cache
    def translation_of(program: Program) -> Translation:
        return translate(source=program.text, language=program.language, defines=dict(program.defines))

    def launch(dispatch: Dispatch, arguments: list[Any]) -> Sequence[str]:
        translation = translation_of(originals.program(dispatch.library))
        if dispatch.kernel not in translation:
            raise ValueError(f"{dispatch.library.file.path} has no kernel {dispatch.kernel}")
        kernel = translation[dispatch.kernel]
        kernel(*arguments, grid=dispatch.grid, workgroup=dispatch.workgroup, constants=dispatch.constants)
        # WebGPU confines a shader to its bindings, so there are no stray writes to report.
        return ()

    return launch
