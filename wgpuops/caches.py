"""What is kept on disk for later processes. Losing any of it costs only time."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

_DIGEST_BYTES = hashlib.sha256().digest_size
# Elsewhere, as on Windows, a folder's mode does not say who can write to it.
CAN_KEEP_CODE = os.open in os.supports_dir_fd


def cache_root() -> Path:
    named = os.environ.get("WGPUOPS_CACHE")
    return Path(os.path.expanduser(named) if named else platformdirs.user_cache_dir("wgpuops", appauthor=False))


def recall_code(folder: Path, name: str, key: bytes) -> bytes | None:
    """What `keep_code` was given with this key. None if it is missing or damaged, or another user could have put it."""
    try:
        with _private(folder) as opened, open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=opened), "rb") as file:
            _expect_private(file.fileno())
            stored = file.read()
    except OSError:
        return None
    code = stored[_DIGEST_BYTES:]
    return code if stored[:_DIGEST_BYTES] == _digest(key, code) else None


def keep_code(folder: Path, name: str, key: bytes, code: bytes) -> None:
    """Written in place: a file that is cut short, or that two processes write at once, fails its digest."""
    with suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with _private(folder) as opened:
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
            with open(os.open(name, flags, 0o600, dir_fd=opened), "wb") as file:
                file.write(_digest(key, code) + code)


def _digest(key: bytes, code: bytes) -> bytes:
    return hashlib.sha256(hashlib.sha256(key).digest() + code).digest()


@contextmanager
def _private(folder: Path) -> Iterator[int]:
    """The open folder is checked and used, so that nobody can swap it in between."""
    opened = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        _expect_private(opened)
        yield opened
    finally:
        os.close(opened)


def _expect_private(opened: int) -> None:
    status = os.fstat(opened)
    if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError("another user can write to it")
