"""Writes an export: whole or not at all, and over nothing but an earlier export's unchanged files."""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

MANIFEST = "wgpuops-export.json"
MANIFEST_VERSION = 1
_OWN_NAME = re.compile(r"(?:\w+/)?\w[\w.-]*", re.ASCII)
# A single page has no manifest beside it, so its last line does that job.
_SEAL = re.compile(rb"<!-- wgpuops export (\d+) (\w+) -->\n\Z")
_SEAL_BYTES = 80


def write_site(folder: Path, files: Mapping[str, bytes]) -> None:
    if os.path.lexists(folder) and not folder.is_dir():
        raise NotADirectoryError(f"export: {folder} is not a folder")
    written = _read_manifest(folder / MANIFEST)
    digests = {name: _digest(data) for name, data in files.items()}
    present = {name: _digest_at(folder, name) for name in {**written, **digests}}
    for name, digest in digests.items():
        if present[name] not in (None, digest, written.get(name)):
            raise _refusal(folder / name, was_exported=name in written)
    stale = [name for name, digest in written.items() if name not in files and present[name] == digest]
    changed = {name: data for name, data in files.items() if present[name] != digests[name]}
    manifest = json.dumps({"version": MANIFEST_VERSION, "files": digests}, indent=1).encode() + b"\n"
    _swap_in(folder, changed | {MANIFEST: manifest}, stale)


def write_page(path: Path, page: bytes) -> None:
    if os.path.lexists(path):
        old = path.read_bytes() if path.is_file() and not path.is_symlink() else b""
        seal = _SEAL.search(old, max(len(old) - _SEAL_BYTES, 0))
        if seal:
            _check_version(path, int(seal[1]))
        if not seal or seal[2].decode() != _digest(old[: seal.start()]):
            raise _refusal(path, was_exported=bool(seal))
    sealed = page + f"<!-- wgpuops export {MANIFEST_VERSION} {_digest(page)} -->\n".encode()
    _swap_in(path.parent, {path.name: sealed}, [])


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def _digest_at(folder: Path, name: str) -> str | None:
    """None if the name is free, and no file's digest if it holds or lies under anything but a plain file or folder."""
    path = folder / name
    if path.parent != folder and (path.parent.is_symlink() or path.parent.is_file()):
        return "other"
    if not os.path.lexists(path):
        return None
    return _digest(path.read_bytes()) if path.is_file() and not path.is_symlink() else "other"


def _refusal(path: Path, *, was_exported: bool) -> FileExistsError:
    why = "has changed since it was exported" if was_exported else "would overwrite something that no export wrote"
    return FileExistsError(f"export: {path} {why}; move it away or choose another path. Nothing was changed")


def _read_manifest(path: Path) -> dict[str, str]:
    if not os.path.lexists(path):
        return {}
    try:
        manifest = json.loads(path.read_bytes())
        version = manifest["version"]
        files = dict(manifest["files"]) if version == MANIFEST_VERSION else {}
    except (ValueError, KeyError, TypeError):
        raise _refusal(path, was_exported=False) from None
    _check_version(path, version)
    if not all(_OWN_NAME.fullmatch(name) and isinstance(digest, str) for name, digest in files.items()):
        raise _refusal(path, was_exported=True)
    return files


def _check_version(path: Path, version: object) -> None:
    if version != MANIFEST_VERSION:
        raise ValueError(f"export: {path} has version {version}, and this wgpuops writes version {MANIFEST_VERSION}")


def _swap_in(folder: Path, files: Mapping[str, bytes], stale: list[str]) -> None:
    """Everything is written aside first. What is left is renames, which a failure or an interrupt undoes."""
    with ExitStack() as if_failed:
        for parent in {(folder / name).parent for name in files}:
            for missing in reversed([each for each in (parent, *parent.parents) if not each.exists()]):
                missing.mkdir()
                if_failed.callback(_remove_if_empty, missing)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=folder) as aside, ExitStack() as undo:
            drafts = {name: Path(aside, f"new{number}") for number, name in enumerate(files)}
            for name, draft in drafts.items():
                draft.write_bytes(files[name])
            for number, name in enumerate([*files, *stale]):
                path = folder / name
                moves = [(path, Path(aside, f"old{number}"))] if path.exists() else []
                moves += [(drafts[name], path)] if name in drafts else []
                for source, target in moves:
                    undo.callback(_move_back, source, target)
                    os.replace(source, target)
            undo.pop_all()
        if_failed.pop_all()
    for parent in {(folder / name).parent for name in stale}:
        _remove_if_empty(parent)


def _move_back(source: Path, target: Path) -> None:
    if not source.exists():
        os.replace(target, source)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
