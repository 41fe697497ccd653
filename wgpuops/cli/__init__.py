"""The `wgpuops` command. Each subcommand is a module here with `configure(parser)` and `run(args) -> int`."""

import argparse
import importlib
import io
import pkgutil
import sys
from collections.abc import Sequence

from wgpuops.runtime.errors import DeviceError


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 fine, 1 a check, a kernel or the device failed, 2 bad usage."""
    parser = argparse.ArgumentParser(
        prog="wgpuops",
        description="Run, translate, check and export WGSL kernels.",
        epilog="example: wgpuops devices",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for found in pkgutil.iter_modules(__path__):
        if found.name.startswith("_"):
            continue
        module = importlib.import_module(f"{__name__}.{found.name}")
        # A subcommand's docstring is its help: a summary line, then an example.
        summary, _, example = (module.__doc__ or "").partition("\n")
        command = commands.add_parser(
            found.name,
            help=summary,
            description=summary,
            epilog=example,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.configure(command)
        command.set_defaults(run=module.run)
    words = list(sys.argv[1:] if argv is None else argv)
    if words and words[0] in commands.choices:
        # Only a parser without subcommands lets options stand between the other arguments.
        args = commands.choices[words[0]].parse_intermixed_args(words[1:], argparse.Namespace(command=words[0]))
    else:
        args = parser.parse_args(words)
    # On Windows a pipe has a narrow encoding, which may lack a letter of a path or of a quoted line of source.
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return int(args.run(args))
    except KeyboardInterrupt:
        return 130
    except (DeviceError, ValueError, TypeError, OSError, ImportError) as error:
        prefix = f"{args.command}: "
        print(f"wgpuops {prefix}{str(error).removeprefix(prefix)}", file=sys.stderr)
        return 1 if isinstance(error, DeviceError) else 2
