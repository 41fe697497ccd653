"""Fetches the pinned files that hold the originals."""

import hashlib
import http.client
import tempfile
import urllib.request
from pathlib import Path

from wgpuops.reference.catalogue import SourceFile
from wgpuops.translator.sources import MAX_FILE_BYTES

GITHUB = "https://raw.githubusercontent.com"
TIMEOUT_SECONDS = 30


class DownloadError(OSError):
    """A file could not be fetched, or is not the pinned one."""


def download(file: SourceFile, folder: Path, base_url: str = GITHUB) -> bool:
    """Puts the file in `folder`, or returns False if it is there already. Never replaces a file that differs."""
    if not base_url.lower().startswith(("http://", "https://")):
        raise ValueError(f"the address to download from must start with http:// or https://, not {base_url!r}")
    target = folder / file.path
    if target.exists():
        if hashlib.sha256(target.read_bytes()).hexdigest() != file.sha256:
            raise DownloadError(f"{target} differs from the pinned file; move it away to download that")
        return False
    url = f"{base_url.rstrip('/')}/{file.upstream}"
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            content = response.read(MAX_FILE_BYTES)
    except (OSError, http.client.HTTPException) as error:
        raise DownloadError(f"cannot download {url}: {error}") from error
    if (digest := hashlib.sha256(content).hexdigest()) != file.sha256:
        raise DownloadError(f"{url} has SHA-256 {digest}, not the pinned {file.sha256}; it was not saved")
    target.parent.mkdir(parents=True, exist_ok=True)
    # Written aside and then moved, so that an interruption leaves no partial file.
    with tempfile.TemporaryDirectory(dir=target.parent) as aside:
        partial = Path(aside, target.name)
        partial.write_bytes(content)
        partial.replace(target)
    return True
