"""Serve an exported site to this machine.

example:
  wgpuops serve site --port 8080
"""

import argparse
import errno
from pathlib import Path

DEFAULT_PORT = 8000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="nothing outside it, and no hidden file, is served")
    parser.add_argument("--port", type=int, help=f"0 takes any free port (default: {DEFAULT_PORT} if that is free)")


def run(args: argparse.Namespace) -> int:
    from wgpuops.web.server import Server

    if not 0 <= (args.port or 0) < 1 << 16:
        raise ValueError(f"the port must be from 0 to 65535, not {args.port}")
    try:
        server = Server(args.folder, DEFAULT_PORT if args.port is None else args.port)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        if args.port is not None:
            raise OSError(f"port {args.port} is in use; choose another with --port") from error
        server = Server(args.folder)
    with server:
        print(f"Serving {args.folder} at {server.url} (Ctrl+C stops)", flush=True)
        server.serve_forever()
    return 0
