"""Download the original Metal, OpenCL and GLSL kernels, and verify their hashes.

example: wgpuops originals originals && wgpuops check --originals originals
"""

import argparse
import json
import sys
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="where to put the five files")
    parser.add_argument("--from", dest="base_url", metavar="URL", help="a mirror of raw.githubusercontent.com")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    from wgpuops.crosscheck.download import GITHUB, DownloadError, download
    from wgpuops.reference.catalogue import FILES

    rows = []
    for file in FILES:
        row = {"file": file.path, "sha256": file.sha256}
        try:
            row["status"] = "downloaded" if download(file, args.folder, args.base_url or GITHUB) else "present"
            if not args.json:
                print(f"{file.path}: {row['status']}, hash verified", flush=True)
        except DownloadError as error:
            row |= {"status": "fail", "reason": str(error)}
            print(f"wgpuops originals: {error}", file=sys.stderr)
        rows.append(row)
    if args.json:
        print(json.dumps({"files": rows}, indent=2))
    return int(any(row["status"] == "fail" for row in rows))
