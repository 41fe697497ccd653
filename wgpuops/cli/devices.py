"""List the GPUs that wgpuops can use, with their limits, or test one.

examples:
  wgpuops devices --json
  wgpuops devices --test          every kernel family on the default device; exits with 1 if any is wrong
  wgpuops devices --test intel    the same on another, by its index or words from its name
"""

import argparse
import json
from dataclasses import asdict
from typing import Any

from wgpuops.runtime import Device, DeviceError, devices, find_device, on_device
from wgpuops.runtime.selection import default_device


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, with every limit")
    parser.add_argument(
        "--test", nargs="?", const="", metavar="DEVICE", help="check a device's results against the definitions"
    )


def run(args: argparse.Namespace) -> int:
    if args.test is not None:
        return _test(_named(args.test) if args.test else default_device(), as_json=args.json)
    default = default_device()
    rows = [_describe(index, device, default=device is default) for index, device in enumerate(devices())]
    print(json.dumps({"devices": rows}, indent=2) if args.json else "\n".join(map(_as_text, rows)))
    return 0


def _named(words: str) -> Device:
    """A name that fits no device is bad usage, unless there is none to fit."""
    present = devices()
    try:
        return find_device(words)
    except DeviceError as error:
        if not present:
            raise
        raise ValueError(error) from None


def _test(device: Device, *, as_json: bool) -> int:
    from wgpuops.selftest.report import as_lines, self_test

    row = _describe(devices().index(device), device, default=device is default_device())
    if not as_json:
        # First, in case the driver crashes.
        print(_as_text(row), flush=True)
    with on_device(device):
        report = self_test()
    print(json.dumps({"device": row} | report, indent=2) if as_json else "\n".join(as_lines(report)))
    return 0 if report["ok"] else 1


def _as_text(row: dict[str, Any]) -> str:
    return (
        f"{row['index']}: {row['name']}{'  (default)' if row['default'] else ''}\n"
        f"   {row['kind']}, {row['backend']}, {row['driver']}\n"
        f"   {row.get('error') or _summarise(row['capabilities'])}"
    )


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
