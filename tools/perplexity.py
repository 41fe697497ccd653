"""The perplexity of examples/chat.py's model on a fixed text, at each number of bits: python -m tools.perplexity"""

import importlib

import numpy as np

import wgpuops as wo

TEXT = (
    "The ferry leaves the island twice a day, once at dawn and once late in the afternoon. Most of the passengers are "
    "people who work on the mainland, and they know each other well enough not to talk. In winter the crossing takes "
    "about an hour, but when the wind comes from the north the captain goes the long way round, keeping close to the "
    "cliffs. There is a small kitchen on the lower deck that sells coffee, soup and bread. Children do their homework "
    "at the tables by the windows, and the older men play cards. For years there has been a plan to build a bridge, "
    "which would cut the journey to ten minutes. Some of the islanders want it, because it would bring doctors and "
    "visitors. Others fear that the school would close and that the houses would be bought by strangers. The council "
    "has voted on the question three times, and each time it has decided to ask for another report."
)


def main() -> None:
    chat = importlib.import_module("examples.chat")
    tokens = np.array(chat.Conversation().encode(TEXT))
    for bits in (16, 8, 4):
        model = chat.load(bits=bits, context=len(tokens))
        logits = wo.compile(model)(tokens[:-1], np.array(0), every=True)
        surprise = -wo.take_along_axis(wo.log_softmax(logits), tokens[1:, None]).mean().item()
        megabytes = sum(weight.nbytes for weight in model.weights.values()) / 1e6
        print(f"{bits:2} bits, {megabytes:3.0f} MB: {np.exp(surprise):.2f} over {len(tokens)} tokens", flush=True)


if __name__ == "__main__":
    main()
