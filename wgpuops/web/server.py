"""Serves one folder to this machine alone."""

import sys
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, BinaryIO

ADDRESS = "127.0.0.1"


class _Handler(SimpleHTTPRequestHandler):
    # Windows' registry may call .js plain text, which browsers refuse to import.
    extensions_map = {  # noqa: RUF012
        ".js": "text/javascript",
        ".css": "text/css",
        ".html": "text/html",
        ".wgsl": "text/plain; charset=utf-8",
    }

    def send_head(self) -> BinaryIO | None:
        # Another site can point its own name at 127.0.0.1, and would then be allowed to read the answers.
        if self.headers.get("Host", "").rsplit(":", 1)[0].lower() not in (ADDRESS, "localhost"):
            self.send_error(HTTPStatus.FORBIDDEN, f"Use {ADDRESS} or localhost")
        elif not self._is_published():
            self.send_error(HTTPStatus.NOT_FOUND)
        else:
            return super().send_head()
        return None

    def _is_published(self) -> bool:
        """Whether the request is for a file inside the folder, once links are followed, that is not hidden."""
        try:
            path = Path(self.translate_path(self.path))
            path = path / "index.html" if path.is_dir() else path
            parts = path.resolve().relative_to(self.directory).parts
            return path.is_file() and not any(part.startswith(".") for part in parts)
        except (ValueError, OSError, RuntimeError):
            return False

    def end_headers(self) -> None:
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        super().end_headers()

    def handle(self) -> None:
        with suppress(ConnectionError):  # A visitor left in the middle of a download.
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Server(ThreadingHTTPServer):
    # A page asks for all its shaders at once.
    request_queue_size = 64
    # On Windows this would let a second server take a port that is in use.
    allow_reuse_address = sys.platform != "win32"

    def __init__(self, folder: Path, port: int = 0) -> None:
        if not folder.is_dir():
            raise NotADirectoryError(f"{folder} is not a folder")
        super().__init__((ADDRESS, port), partial(_Handler, directory=str(folder.resolve())))

    @property
    def url(self) -> str:
        return f"http://{ADDRESS}:{self.server_port}/"
