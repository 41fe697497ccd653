"""The chat example's decoding, in Python and as its page does it, on a model of SmolLM2-135M's shape in 4 bits."""

import importlib
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tools.benchmark.contenders import CONTENDERS, EXPORTED
from tools.benchmark.contenders.in_node import describe_dawn, trial_of
from tools.benchmark.contenders.trial import Unsupported, seconds_per_run, stream
from tools.benchmark.row import Data, Tensor, values

EXAMPLES = Path(__file__).parents[2] / "examples"
CONFIG = {
    "model_type": "llama",
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "num_hidden_layers": 30,
    "vocab_size": 49152,
    "rms_norm_eps": 1e-5,
}
PROMPT, TOKENS = [7], 128
# How far below the best logit a token's may be, as a share of the largest. The caches round to float16.
LOGIT_LIMIT = 1e-2


def random_weights(config: Mapping[str, Any]) -> dict[str, Tensor]:
    width, hidden = config["hidden_size"], config["intermediate_size"]
    shared = width * config["num_key_value_heads"] // config["num_attention_heads"]
    layer: dict[str, tuple[int, ...]] = {
        **dict.fromkeys(["input_layernorm", "post_attention_layernorm"], (width,)),
        **{f"self_attn.{name}_proj": (shared if name in "kv" else width, width) for name in "qkvo"},
        **{"mlp.gate_proj": (hidden, width), "mlp.up_proj": (hidden, width), "mlp.down_proj": (width, hidden)},
    }
    shapes = {
        f"layers.{at}.{name}": shape for at in range(config["num_hidden_layers"]) for name, shape in layer.items()
    }
    shapes |= {"embed_tokens": (config["vocab_size"], width), "norm": (width,)}
    return {
        f"model.{name}.weight": values(Data(shape, -0.05, 0.05, dtype="float32", seed=seed)) + (len(shape) == 1)
        for seed, (name, shape) in enumerate(shapes.items())
    }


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


def measure(scratch: Path, config: Mapping[str, Any] = CONFIG, tokens: int = TOKENS) -> dict[str, float]:
    if not CONTENDERS[EXPORTED].installed():
        raise Unsupported("needs Node and `npm ci`")
    describe_dawn()
    model = _example("chat").Llama(config, random_weights(config), bits=4, context=tokens)
    _example("browser_chat").export_model(model, scratch / "chat", temperature=0)
    exported = trial_of("chat.js", {"prompt": np.array(PROMPT, np.int64)}, site=scratch / "chat")
    expect_likeliest(model, exported.output.astype(np.int64))
    runs = {"python": stream(lambda: list(model.generate(PROMPT, tokens, temperature=0))), "exported": exported.run}
    return {name: seconds_per_run(run) / tokens for name, run in runs.items()}
