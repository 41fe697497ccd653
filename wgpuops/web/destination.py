"""Writes an export over nothing but earlier exports' unchanged files, so that it works wherever the writing stops."""

import hashlib
import json
import os
import re
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from wgpuops.web.files import DIGEST_DIGITS, File, Files, digest_of

MANIFEST = "wgpuops-export.json"
MANIFEST_VERSION = 1
_MANIFEST_START = b'{\n "version"'
_OWN_NAME = re.compile(r"(?:\w+/)?\w[\w.-]*", re.ASCII)
_DRAFT = re.compile(r"(?:new|old)\d+")
# A single page has no manifest beside it, so its last line does that job.
_SEAL = re.compile(rb"<!-- wgpuops export (\d+) (\w+) -->\n\Z")
_SEAL_BYTES = 80

# A name, and its next contents or None to remove it.
Step = tuple[str, File | None]


def write_site(folder: Path, parts: Files, entries: Files, bridge: Files | None = None) -> None:
    """`parts` are named after their contents, so adding them disturbs nothing. `entries` have fixed names.

    No system replaces two files at once. So entries that rely on each other first give way to a `bridge`, in which
    each relies only on names that are new.
    """
    if os.path.lexists(folder) and not folder.is_dir():
        raise NotADirectoryError(f"export: {folder} is not a folder")
    with _holding(folder):
        abandoned = _abandoned_folders(folder)
        exported = _exported_digests(folder, abandoned)
        files, bridge = parts | entries, bridge or {}
        present = {name: _digest_at(folder, name) for name in {*exported, *files, *bridge}}
        for name, file in (bridge | files).items():
            if present[name] not in (None, file.digest, *exported.get(name, ())):
                raise _refusal(folder / name, was_exported=name in exported)
        if all(present[name] in (None, file.digest) for name, file in entries.items()):
            bridge = {}

        stale = [name for name in exported if name not in files and present[name] in exported[name]]
        steps: list[Step] = [(name, None) for name in stale if name.endswith(".html")]
        for name, file in [*parts.items(), *bridge.items(), *entries.items()]:
            if present[name] != file.digest:
                steps.append((name, file))
                present[name] = file.digest
        spare = dict.fromkeys([*stale, *(name for name in bridge if name not in files)])
        steps += [(name, None) for name in spare if not name.endswith(".html")]
        _take_steps(folder, [*steps, (MANIFEST, _manifest(files))], _manifest(bridge))
        for each in abandoned:
            shutil.rmtree(each, ignore_errors=True)
        for parent in {(folder / name).parent for name in spare}:
            _remove_if_empty(parent)


def write_page(path: Path, page: bytes) -> None:
    with _holding(path.parent):
        if os.path.lexists(path):
            _expect_sealed(path)
        # Always the same name, so that the next export takes away what a killed one left.
        draft = path.with_name(f".export-{digest_of(os.fsencode(path.name))}.html")
        try:
            draft.unlink(missing_ok=True)
            with draft.open("xb") as file:
                file.writelines([page, f"<!-- wgpuops export {MANIFEST_VERSION} {digest_of(page)} -->\n".encode()])
            os.replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)


def _expect_sealed(path: Path) -> None:
    old = path.read_bytes() if path.is_file() and not path.is_symlink() else b""
    seal = _SEAL.search(old, max(len(old) - _SEAL_BYTES, 0))
    if seal:
        _check_version(path, int(seal[1]))
    if not seal or seal[2].decode() != digest_of(old[: seal.start()]):
        raise _refusal(path, was_exported=bool(seal))


@contextmanager
def _holding(folder: Path) -> Iterator[None]:
    """Makes the folder, and keeps other exports waiting where the system can lock one."""
    with ExitStack() as if_failed, ExitStack() as held:
        _make_folder(folder, if_failed)
        if sys.platform != "win32":
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            held.callback(os.close, descriptor)
            with suppress(OSError):  # Network file systems may refuse.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
        if_failed.pop_all()


def _make_folder(folder: Path, undo: ExitStack) -> None:
    for missing in reversed([each for each in (folder, *folder.parents) if not each.exists()]):
        missing.mkdir(exist_ok=True)
        undo.callback(_remove_if_empty, missing)


def _take_steps(folder: Path, steps: Sequence[Step], bridge_manifest: File) -> None:
    """Everything is written aside first, manifests included. Each step is then one rename, which a failure undoes."""
    with tempfile.TemporaryDirectory(prefix=".export-", dir=folder) as aside, ExitStack() as undo:
        for number, file in enumerate([*(file for _, file in steps), bridge_manifest]):
            if file:
                Path(aside, f"new{number}").write_bytes(file.read())
        for number, (name, file) in enumerate(steps):
            path, old = folder / name, Path(aside, f"old{number}")
            _make_folder(path.parent, undo)
            undo.callback(_put_back, old if path.exists() else None, path)
            if file is None:
                os.replace(path, old)
                continue
            if path.exists():
                shutil.copy2(path, spare := Path(aside, f"old{len(steps)}"))
                spare.rename(old)
            os.replace(Path(aside, f"new{number}"), path)
        undo.pop_all()


def _put_back(old: Path | None, path: Path) -> None:
    if old is None:
        path.unlink(missing_ok=True)
    elif old.exists():
        os.replace(old, path)


def _manifest(files: Mapping[str, File]) -> File:
    digests = {name: file.digest for name, file in files.items()}
    return File.of(json.dumps({"version": MANIFEST_VERSION, "files": digests}, indent=1).encode() + b"\n")


def _abandoned_folders(folder: Path) -> list[Path]:
    """Where exports that were killed had written aside."""
    return [
        each
        for each in folder.glob(".export-????????")
        if each.is_dir() and not each.is_symlink() and all(_DRAFT.fullmatch(draft.name) for draft in each.iterdir())
    ]


def _exported_digests(folder: Path, abandoned: Sequence[Path]) -> dict[str, set[str]]:
    """For each name, what exports may have put there: the last to finish, and any that were killed since."""
    manifests = [_read_manifest(folder / MANIFEST)] if os.path.lexists(folder / MANIFEST) else []
    for path in (draft for each in abandoned for draft in each.iterdir()):
        # An export that was killed while it wrote its manifests had changed nothing yet.
        with suppress(OSError, ValueError), path.open("rb") as file:
            if file.read(len(_MANIFEST_START)) == _MANIFEST_START:
                manifests.append(_read_manifest(path))
    digests: defaultdict[str, set[str]] = defaultdict(set)
    for manifest in manifests:
        for name, digest in manifest.items():
            digests[name].add(digest)
    return dict(digests)


def _digest_at(folder: Path, name: str) -> str | None:
    """None if the name is free, and no file's digest if it holds or lies under anything but a plain file or folder."""
    path = folder / name
    if path.parent != folder and (path.parent.is_symlink() or path.parent.is_file()):
        return "other"
    if not os.path.lexists(path):
        return None
    if path.is_symlink() or not path.is_file():
        return "other"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_DIGITS]


def _refusal(path: Path, *, was_exported: bool) -> FileExistsError:
    why = "has changed since it was exported" if was_exported else "would overwrite something that no export wrote"
    return FileExistsError(f"export: {path} {why}; move it away or choose another path. Nothing was changed")


def _read_manifest(path: Path) -> dict[str, str]:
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


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
