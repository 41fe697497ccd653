"""Export semantic search with MiniLM, in which the visitor types: python examples/browser_search.py [FOLDER]

The model is an export without a page. The page is in browser_search/, and tokenises with Hugging Face's own package.

Needs: pip install huggingface-hub onnx, and npm
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from chat import fetch
from own_page import write_site

import wgpuops as wo

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
PAGE = Path(__file__).with_suffix("")


def export_model(model: str, folder: Path) -> None:
    encoder = wo.load_onnx(fetch("onnx/model.onnx", model))

    def embed(ids: wo.Array) -> dict[str, wo.Array]:
        everything, first_sentence = wo.ones(ids.shape, np.int64), wo.zeros(ids.shape, np.int64)
        [states] = encoder(input_ids=ids, attention_mask=everything, token_type_ids=first_sentence)
        mean = states[0].mean(axis=0)
        return {"vector": mean * wo.rsqrt(wo.square(mean).sum())}

    wo.export(embed, np.array([[101, 7592, 102]]), path=folder, sizes={"ids": (1, wo.Size(1, 512))}, demo=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default="search_site")
    parser.add_argument("--texts", type=Path, default=PAGE / "texts.txt", help="a UTF-8 file of texts, one to a line")
    parser.add_argument("--model", default=REPOSITORY, help="a folder or a repository laid out like %(default)s")
    args = parser.parse_args()
    paths = {"index.html": PAGE / "index.html", "search.js": PAGE / "search.js", "texts.txt": args.texts}
    try:
        page = {name: path.read_bytes() for name, path in paths.items()}
        write_site(args.folder, page, partial(fetch, model=args.model), partial(export_model, args.model))
    except (OSError, ValueError) as error:
        parser.error(str(error))
