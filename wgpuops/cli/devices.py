"""List the GPUs that wgpuops can use, with their limits.

example: wgpuops devices --json
"""

import argparse
import json
from dataclasses import asdict
from typing import Any

from wgpuops.runtime import Device, DeviceError, devices
from wgpuops.runtime.selection import default_device


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, with every limit")


def run(args: argparse.Namespace) -> int:
    default = default_device()
    rows = [_describe(index, device, default=device is default) for index, device in enumerate(devices())]
    if args.json:
        print(json.dumps({"devices": rows}, indent=2))
        return 0
    for row in rows:
        print(f"{row['index']}: {row['name']}{'  (default)' if row['default'] else ''}")
        print(f"   {row['kind']}, {row['backend']}, {row['driver']}")
        print(f"   {row.get('error') or _summarise(row['capabilities'])}")
    return 0


def _describe(index: int, device: Device, *, default: bool) -> dict[str, Any]:
    row = {"index": index, "default": default} | {
        field: getattr(device, field) for field in ("name", "kind", "backend", "driver")
    }
    try:
        return row | {"capabilities": asdict(device.capabilities)}
    except DeviceError as error:
        return row | {"error": str(error)}


def _summarise(limits: dict[str, int]) -> str:
    subgroups = f"subgroups of {limits['subgroup_size']}" if limits["subgroup_size"] > 1 else "no subgroups"
    return (
        f"arrays up to {limits['max_buffer_bytes'] >> 20} MiB, bindings up to {limits['max_binding_bytes'] >> 20} MiB,"
        f" {subgroups}, {'shader-f16' if limits['f16'] else 'no shader-f16'}"
    )
