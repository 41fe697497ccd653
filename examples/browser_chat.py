"""Export a chat with SmolLM2 in 4 bits: python examples/browser_chat.py [FOLDER]

The model is that of chat.py, exported without a page. The page is in browser_chat/.

Needs: pip install huggingface-hub ml-dtypes safetensors "tokenizers<1", and npm
"""

import argparse
import json
from functools import partial
from pathlib import Path

import chat
import numpy as np
from own_page import write_site

import wgpuops as wo

PAGE = Path(__file__).with_suffix("")
# A longer prompt is read in several calls.
MOST_AT_ONCE = 64


def export_model(model: chat.Llama, folder: Path, temperature: float) -> None:
    # The token that was chosen for each position. It is state, like the caches, so one read serves many steps.
    chosen = wo.zeros((model.context + 1,), np.int32)

    def step(tokens: wo.Array, position: wo.Array, seed: wo.Array) -> dict[str, wo.Array]:
        # The branch gives a single token a plan of its own, in which no size varies.
        tokens = tokens[0] if tokens.shape[0] == 1 else tokens
        token, position = model.next_token(tokens, position, seed, temperature=temperature)
        chosen[position] = token.astype(np.int32)
        return {"token": token[None], "position": position, "chosen": chosen}

    sizes = {"tokens": (wo.Size(1, min(MOST_AT_ONCE, model.context)),)}
    wo.export(step, np.array([0]), np.array(0), np.array(0), path=folder, sizes=sizes, demo=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default="chat_site")
    parser.add_argument("--model", default=chat.REPOSITORY, help="a folder or a repository (default: %(default)s)")
    parser.add_argument("--bits", type=int, choices=(16, 8, 4), default=4, help="for each weight (default: 4)")
    parser.add_argument("--context", type=int, default=2048, help="the most tokens in a conversation (default: 2048)")
    parser.add_argument("--temperature", type=float, default=0.3, help="0 is always the likeliest token (default: 0.3)")
    args = parser.parse_args()

    def export(folder: Path) -> None:
        export_model(chat.load(args.model, args.bits, args.context), folder, args.temperature)

    try:
        opening = chat.Conversation(args.model)
        settings = {"name": Path(args.model).name, "tokens": opening.tokens, "start": opening.start, "end": opening.end}
        page = {path.name: path.read_bytes() for path in PAGE.iterdir()} | {"chat.json": json.dumps(settings).encode()}
        opening.ask("Hi")
        if args.context < len(opening.tokens):
            parser.error(f"--context must be at least {len(opening.tokens)}, to hold a question")
        write_site(args.folder, page, partial(chat.fetch, model=args.model), export)
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
