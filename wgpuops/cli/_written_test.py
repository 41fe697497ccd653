"""The pytest file that repeats a run of `wgpuops match`."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wgpuops.cli._kernel_arguments import python_of


class WrittenTest:
    def __init__(self, path: Path, keywords: Mapping[str, Any]) -> None:
        """`keywords` are those of the plugin's functions."""
        self._path, self._keywords = path, keywords

    def spell_path(self, path: str | os.PathLike[str]) -> str:
        """From the test's own folder, so that the two can move together."""
        try:
            relative = Path(os.path.relpath(Path(path).resolve(), self._path.resolve().parent))
            return f"HERE / {python_of(relative.as_posix())}"
        except ValueError:  # On Windows, no relative path leads to another drive.
            return f"Path({python_of(Path(path).resolve().as_posix())})"

    def write_call(self, source: Path, kernel: str, arguments: Sequence[str]) -> None:
        lines = [f"def test_{re.sub(r'[^A-Za-z0-9_]', '_', kernel)}(gpu):"]
        if any("rng." in argument for argument in arguments):
            lines.append("    rng = np.random.default_rng(0)")
        self._write("assert_matches_original", lines, [self.spell_path(source), python_of(kernel), *arguments])

    def write_made_up(self, kernels: Sequence[tuple[Path, str]]) -> None:
        rows = [f"    ({self.spell_path(source)}, {python_of(kernel)})," for source, kernel in kernels]
        mark = '@pytest.mark.parametrize(("path", "kernel"), KERNELS)'
        lines = ["KERNELS = [", *rows, "]", "", "", mark, "def test_kernel(gpu, path, kernel):"]
        self._write("assert_matches_on_made_up_inputs", lines, ["path", "kernel"])

    def _write(self, function: str, opening: Sequence[str], arguments: Sequence[str]) -> None:
        keywords = [
            f"{key}={self._spell(key, value)}" for key, value in self._keywords.items() if value not in (None, [], {})
        ]
        body = "\n".join(
            [*opening, f"    {function}(", *(f"        {each}," for each in (*arguments, *keywords)), "    )"]
        )
        imports = {"np.": "import numpy as np\n", "pytest.": "import pytest\n", "wo.Local": "\nimport wgpuops as wo"}
        used = "".join(line for mark, line in imports.items() if mark in body)
        text = (
            f"from pathlib import Path\n\n{used}\nfrom wgpuops.testing import {function}\n\n"
            f"HERE = Path(__file__).parent\n\n\n{body}\n"
        )
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("x", encoding="utf-8") as file:
            file.write(text)

    def _spell(self, key: str, value: Any) -> str:
        if key == "include_dirs":
            return f"[{', '.join(map(self.spell_path, value))}]"
        is_path = key == "wgsl" or (key == "profile" and value.lower().endswith(".toml"))
        return self.spell_path(value) if is_path else python_of(value)
