"""Fills in the templates, scripts and styles in assets/."""

import base64
import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files as package_files
from typing import Any

import jinja2

from wgpuops.web.files import File, Files, Json, add_file
from wgpuops.web.recording import Arrays

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w.]+)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


def asset(name: str) -> str:
    return package_files("wgpuops.web").joinpath("assets", name).read_text("utf-8")


def bundle(*modules: str) -> str:
    """Our modules and those that they import as one text. Their top-level names are distinct, and never renamed."""
    texts: dict[str, str] = {}

    def add(name: str) -> None:
        if name not in texts:
            text = asset(name)
            for imported in _IMPORT.findall(text):
                add(imported)
            texts[name] = _EXPORT.sub("", _IMPORT.sub("", text))

    for module in modules:
        add(module)
    return "\n".join(texts.values())


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(asset),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(asset=asset, bundle=bundle)
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return environment


def render(template: str, **variables: Any) -> bytes:
    return _environment().get_template(template).render(variables).encode()


def add_example(files: Files, stem: str, ports: Sequence[Json], arrays: Arrays) -> Json:
    """Stores the arrays in one file, and gives each one's port its `offset` there."""
    data = bytearray()
    for port, array in zip(ports, arrays, strict=True):
        port["offset"] = len(data)
        data += array.tobytes()
        data += bytes(-len(data) % 8)
    return add_file(files, stem, ".bin", File.of(data))
