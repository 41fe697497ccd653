"""The originals' outputs on the catalogue's seeded inputs, stored so that a check needs no original and no toolchain.

`index.json` says where each output came from; `outputs.npz` holds the values.
"""

import hashlib
import json
from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from wgpuops.crosscheck import backends
from wgpuops.crosscheck.trials import Originals, Result
from wgpuops.reference.catalogue import Case, Original, QuantizedWeight, SourceFile, Trial

FORMAT_VERSION = 1
SHIPPED = Path(str(resources.files("wgpuops.reference"))) / "recordings"


class StaleRecording(LookupError):
    """The catalogue has changed since the outputs were recorded."""


class Recordings:
    def __init__(self, folder: Path = SHIPPED) -> None:
        self._index = json.loads((folder / "index.json").read_text(encoding="utf-8"))
        if (version := self._index.get("version")) != FORMAT_VERSION:
            raise ValueError(f"the recordings in {folder} have version {version}; this wgpuops reads {FORMAT_VERSION}")
        with np.load(folder / "outputs.npz") as outputs:
            self._outputs = dict(outputs)

    def backend(self, file: SourceFile) -> str:
        return str(self._index["files"][file.path]["backend"])

    def fingerprint(self, file: SourceFile) -> str:
        """`Originals.fingerprint` of the source that was run."""
        return str(self._index["files"][file.path]["source"])

    def result(self, original: Original, case: Case, trial: Trial) -> Result:
        key = _key(original, case)
        if self._index["inputs"].get(key) != _input_digest(trial):
            raise StaleRecording("no output was recorded for these inputs; run tools/record_originals.py")
        return Result(self._outputs[key], tuple(self._index["stray_writes"].get(key, ())))


def record(catalogue: Iterable[Original], originals: Originals, folder: Path) -> None:
    """Runs every case live. Nothing is written unless all of them run."""
    index: dict[str, Any] = {"version": FORMAT_VERSION, "files": {}, "inputs": {}, "stray_writes": {}}
    outputs: dict[str, Any] = {}
    for original in catalogue:
        file = original.file
        index["files"][file.path] = {
            "source": originals.fingerprint(file),
            "backend": backends.backend_name(file.language),
        }
        for case in original.cases:
            key, trial = _key(original, case), original.trial(case)
            outputs[key], stray_writes = originals.run(trial)
            index["inputs"][key] = _input_digest(trial)
            if stray_writes:
                index["stray_writes"][key] = stray_writes
    folder.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(folder / "outputs.npz", **outputs)
    (folder / "index.json").write_text(json.dumps(index, indent=1) + "\n", encoding="utf-8")


def _key(original: Original, case: Case) -> str:
    return f"{original.name}: {case.name}"


def _input_digest(trial: Trial) -> str:
    digest = hashlib.sha256()
    for call in trial.equivalent.calls():
        for argument in call.args:
            for part in argument if isinstance(argument, QuantizedWeight) else [argument]:
                if isinstance(part, np.ndarray):
                    digest.update(str(part.shape).encode() + part.tobytes())
    return digest.hexdigest()[:12]
