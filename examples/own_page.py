"""What the examples that bring their own page share: a style, messages, and Hugging Face's tokeniser for JavaScript."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

SHARED = Path(__file__).with_suffix("")


def tokeniser_package() -> dict[str, bytes]:
    if not (npm := shutil.which("npm")):
        raise FileNotFoundError("npm is not on PATH")
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(SHARED / "package.json", scratch)
        if subprocess.run([npm, "install", "--loglevel=error", "--ignore-scripts"], cwd=scratch).returncode:
            raise OSError("npm could not install the tokeniser")
        package = Path(scratch, "node_modules", "@huggingface", "tokenizers")
        paths = {"tokenizers.js": package / "dist" / "tokenizers.mjs", "tokenizers.LICENSE.txt": package / "LICENSE"}
        return {name: path.read_bytes() for name, path in paths.items()}


def write_site(
    folder: Path, page: Mapping[str, bytes], fetch: Callable[[str], Path], export: Callable[[Path], object]
) -> None:
    """`fetch` finds a file of the tokeniser's, and `export` writes the model to the folder that it is given."""
    paths = [SHARED / "page.css", SHARED / "page.js", fetch("tokenizer.json"), fetch("tokenizer_config.json")]
    files = {path.name: path.read_bytes() for path in paths} | tokeniser_package() | dict(page)
    for name, data in files.items():
        if (folder / name).exists() and (folder / name).read_bytes() != data:
            raise FileExistsError(f"{folder / name} would be overwritten; move it away or choose another folder")
    export(folder / "model")
    for name, data in files.items():
        (folder / name).write_bytes(data)
    print(f"Wrote {folder}; see it with: wgpuops serve {folder}")
