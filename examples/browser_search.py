"""Export semantic search with MiniLM, in which the visitor types: python examples/browser_search.py [FOLDER]

The model is an export without a page. The page is in browser_search/, and tokenises with Hugging Face's own package.

Needs: pip install huggingface-hub onnx, and npm
"""

import argparse
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

import wgpuops as wo

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
PAGE = Path(__file__).with_suffix("")


def export_model(folder: Path) -> None:
    encoder = wo.load_onnx(hf_hub_download(REPOSITORY, "onnx/model.onnx"))

    def embed(ids: wo.Array) -> dict[str, wo.Array]:
        everything, first_sentence = wo.ones(ids.shape, np.int64), wo.zeros(ids.shape, np.int64)
        [states] = encoder(input_ids=ids, attention_mask=everything, token_type_ids=first_sentence)
        mean = states[0].mean(axis=0)
        return {"vector": mean * wo.rsqrt(wo.square(mean).sum())}

    wo.export(embed, np.array([[101, 7592, 102]]), path=folder, sizes={"ids": (1, wo.Size(1, 512))}, demo=False)


def page_files(npm: str, texts: Path) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(PAGE / "package.json", scratch)
        subprocess.run([npm, "install", "--silent", "--ignore-scripts"], cwd=scratch, check=True)
        package = Path(scratch, "node_modules", "@huggingface", "tokenizers")
        paths = {
            "index.html": PAGE / "index.html",
            "search.js": PAGE / "search.js",
            "texts.txt": texts,
            "tokenizers.js": package / "dist" / "tokenizers.mjs",
            "tokenizers.LICENSE.txt": package / "LICENSE",
            **{name: Path(hf_hub_download(REPOSITORY, name)) for name in ("tokenizer.json", "tokenizer_config.json")},
        }
        return {name: path.read_bytes() for name, path in paths.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default="search_site")
    parser.add_argument("--texts", type=Path, default=PAGE / "texts.txt", help="a UTF-8 file of texts, one to a line")
    args = parser.parse_args()
    files = page_files(shutil.which("npm") or parser.error("npm is not on PATH"), args.texts)
    for name, data in files.items():
        if (args.folder / name).exists() and (args.folder / name).read_bytes() != data:
            parser.error(f"{args.folder / name} would be overwritten; move it away or choose another folder")
    export_model(args.folder / "model")
    for name, data in files.items():
        (args.folder / name).write_bytes(data)
    print(f"Wrote {args.folder}; see it with: wgpuops serve {args.folder}")
