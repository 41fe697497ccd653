"""The options that say how to read kernel source, for the commands that take some."""

import argparse
import json
from typing import Any

from wgpuops.translator.sources import LANGUAGES


def add_source_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-D", dest="defines", action="append", default=[], metavar="NAME[=VALUE]", help="define a macro"
    )
    parser.add_argument(
        "-I", dest="include_dirs", action="append", default=[], metavar="DIR", help="find includes here"
    )
    parser.add_argument("--profile", help="the macros that a host engine supplies: mnn, ncnn or a .toml file")
    parser.add_argument("--language", choices=LANGUAGES, help="when the file's suffix does not say")
    parser.add_argument(
        "--constant",
        action="append",
        default=[],
        type=_constant,
        metavar="NAME=NUMBER",
        help="a specialisation or function constant's value, by name or id",
    )


def source_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords for `wo.translate`."""
    macros = (each.partition("=") for each in args.defines)
    return {
        "language": args.language,
        "defines": {name: value if sign else "1" for name, sign, value in macros},
        "include_dirs": args.include_dirs,
        "profile": args.profile,
        "constants": dict(args.constant),
    }


def _constant(text: str) -> tuple[str | int, float]:
    name, _, value = text.partition("=")
    try:
        number = json.loads(value)
    except ValueError:
        number = None
    if not isinstance(number, int | float):
        raise argparse.ArgumentTypeError(f"expected NAME=NUMBER, got {text!r}")
    return int(name) if name.isdecimal() else name, number
