"""The chat example's decoding, in Python and as its page does it, on a model of SmolLM2-135M's shape in 4 bits."""

import importlib
import sys
from pathlib import Path
from typing import Any

import numpy as np

from tools.benchmark.contenders import CONTENDERS, EXPORTED
from tools.benchmark.contenders.in_node import describe_dawn, trial_of
from tools.benchmark.contenders.trial import Unsupported, seconds_per_run, stream
from tools.benchmark.language_models import TOKENS, llama, random_weights
from tools.benchmark.row import LLAMAS, Shape, Tensor

EXAMPLES = Path(__file__).parents[2] / "examples"
PROMPT = [7]
# How far below the best logit a token's may be, as a share of the largest. The caches round to float16.
LOGIT_LIMIT = 1e-2


def _example(name: str) -> Any:
    """As scripts, the examples import each other by their bare names."""
    if str(EXAMPLES) not in sys.path:
        sys.path.append(str(EXAMPLES))
    return importlib.import_module(name)


def expect_likeliest(model: Any, tokens: Tensor) -> None:
    """Two right answers may part at a near tie, so each token is judged after those before it."""
    logits = model(np.array([*PROMPT, *tokens[:-1]]), np.array(0), every=True).numpy()
    shortfall = (logits.max(axis=1) - logits[np.arange(len(tokens)), tokens]).max() / np.abs(logits).max()
    if not shortfall <= LOGIT_LIMIT:
        raise RuntimeError(f"the exported chat chose a token {shortfall:.1e} below the likeliest")


def measure(scratch: Path, shape: Shape = LLAMAS["30 x 576"], tokens: int = TOKENS) -> dict[str, float]:
    if not CONTENDERS[EXPORTED].installed():
        raise Unsupported("needs Node and `npm ci`")
    describe_dawn()  # It raises if Dawn finds no GPU.
    model = llama(shape, random_weights(shape), context=tokens)
    _example("browser_chat").export_model(model, scratch / "chat", temperature=0)
    exported = trial_of("chat.js", {"prompt": np.array(PROMPT, np.int64)}, site=scratch / "chat")
    expect_likeliest(model, exported.output.astype(np.int64))
    runs = {"python": stream(lambda: list(model.generate(PROMPT, tokens, temperature=0))), "exported": exported.run}
    return {name: seconds_per_run(run) / tokens for name, run in runs.items()}
