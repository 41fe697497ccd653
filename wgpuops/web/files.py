"""The files of an export, before they are written."""

import hashlib
import json
from collections.abc import Callable
from typing import Any, NamedTuple

# How much of its digest a file's name holds. assets/weights.js checks downloads against it.
NAME_DIGITS = 10
DIGEST_DIGITS = 24

Json = dict[str, Any]


class File(NamedTuple):
    """`read` may make the bytes afresh, so that a model's weights are never all in memory twice."""

    size: int
    digest: str
    read: Callable[[], bytes | bytearray]

    @classmethod
    def made_by(cls, read: Callable[[], bytes | bytearray]) -> "File":
        data = read()
        return cls(len(data), digest_of(data), read)

    @classmethod
    def of(cls, data: bytes | bytearray) -> "File":
        return cls.made_by(lambda: data)


Files = dict[str, File]


def digest_of(data: bytes | bytearray) -> str:
    return hashlib.sha256(data).hexdigest()[:DIGEST_DIGITS]


def as_json(value: object) -> bytes:
    """A number that follows the sizes is its index in a list of one."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False, default=lambda each: [each.index]).encode()


def add_file(files: Files, stem: str, suffix: str, file: File) -> Json:
    """The name holds a digest, so that no cache can mix the files of two exports."""
    name = f"{stem}-{file.digest[:NAME_DIGITS]}{suffix}"
    files[name] = file
    return {"file": name, "bytes": file.size}
