"""The Jinja2 environment of wgsl/. Compiling its templates to Python is slow, so later processes reuse the result."""

import hashlib
import marshal
from contextlib import suppress
from importlib.util import MAGIC_NUMBER
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket

from wgpuops.caches import CAN_KEEP_CODE, cache_root, keep_code, recall_code

VERSION = 1


class _CompiledTemplates(jinja2.BytecodeCache):
    """One file for each template and version of Python, which whatever else changes replaces. So it never grows."""

    def __init__(self) -> None:
        self._folder = cache_root() / f"templates-v{VERSION}"
        # Beside a template's own text, these decide what it compiles to.
        makers = [Path(__file__), *sorted(Path(jinja2.__file__).parent.glob("*.py"))]
        self._makers = hashlib.sha256(b"".join(path.read_bytes() for path in makers)).hexdigest()

    def get_cache_key(self, name: str, filename: str | None = None) -> str:
        return f"{name.replace('/', '-')}.{MAGIC_NUMBER.hex()}"

    def _key(self, bucket: Bucket) -> bytes:
        return f"{self._makers} {bucket.key} {bucket.checksum}".encode()

    def load_bytecode(self, bucket: Bucket) -> None:
        if code := recall_code(self._folder, bucket.key, self._key(bucket)):
            bucket.code = marshal.loads(code)

    def dump_bytecode(self, bucket: Bucket) -> None:
        keep_code(self._folder, bucket.key, self._key(bucket), marshal.dumps(bucket.code))


def make_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("wgpuops.wgsl", "."),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        # Folding constants takes longer than rendering them ever does.
        optimized=False,
    )
    environment.filters["lanes"] = _lanes
    if CAN_KEEP_CODE:
        with suppress(OSError):  # A frozen program has no source files to make a key from.
            environment.bytecode_cache = _CompiledTemplates()
    return environment


def _lanes(element: str, count: int = 4) -> str:
    """The type of `count` elements that move together. A vector cannot hold vectors, which 64-bit integers are."""
    return element if count == 1 else f"array<{element}, {count}>" if "<" in element else f"vec{count}<{element}>"
