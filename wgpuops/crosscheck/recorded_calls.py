"""What an original kernel gave for one call, kept in a file for machines that lack its backend."""

import hashlib
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from wgpuops.crosscheck.backends import Outcome, Program
from wgpuops.crosscheck.backends.includes import pasted

FORMAT_VERSION = 1


def recording_path(folder: Path, program: Program, kernel: str, call: object) -> Path:
    """Named after all that the result depends on, so that a recording is never used for another source or input."""
    digest = hashlib.sha256()
    headers: dict[Path, str] = {}
    pasted(program.text, program.include_dirs, headers)
    texts = [program.text, *headers.values()]
    for piece in _pieces([kernel, sorted(program.defines), texts, call]):
        digest.update(len(piece).to_bytes(8, "little") + piece)
    return folder / f"{re.sub(r'[^A-Za-z0-9_]', '_', kernel)[:80]}-{digest.hexdigest()[:16]}.npz"


def save(path: Path, outcome: Outcome) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    arrays: dict[str, Any] = {f"argument_{position}": array for position, array in outcome.arrays.items()}
    # Written aside and then moved, since tests on several adapters may record one call at once.
    with tempfile.TemporaryDirectory(dir=path.parent) as aside:
        np.savez_compressed(whole := Path(aside, path.name), version=FORMAT_VERSION, backend=outcome.backend, **arrays)
        whole.replace(path)


def load(path: Path) -> Outcome:
    try:
        with np.load(path) as stored:
            version, backend = int(stored["version"]), str(stored["backend"])
            arrays = {int(key.removeprefix("argument_")): stored[key] for key in stored if key.startswith("argument_")}
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} is not a recording; record it again ({error})") from error
    if version != FORMAT_VERSION:
        raise ValueError(f"{path} has version {version}; wgpuops reads version {FORMAT_VERSION}")
    return Outcome(f"{backend}, recorded", arrays, ())


def _pieces(value: object) -> Iterator[bytes]:
    if isinstance(value, np.ndarray | np.generic):
        yield from (f"{value.dtype.str}{value.shape}".encode(), value.tobytes())
    elif isinstance(value, dict):
        yield from _pieces(sorted(value.items(), key=lambda item: str(item[0])))
    elif isinstance(value, list | tuple):
        yield f"[{len(value)}".encode()
        for item in value:
            yield from _pieces(item)
    else:
        yield repr(value).encode()
