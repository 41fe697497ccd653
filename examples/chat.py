"""Chat with a Llama-shaped language model: python examples/chat.py ["A question"] [--bits 4]

Needs: pip install huggingface-hub ml-dtypes safetensors "tokenizers<1"
"""

import argparse
import json
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

import numpy as np

import wgpuops as wo

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
# Steps that are queued before any of their tokens is read, so that the GPU does not wait for the host.
AHEAD = 8


class Llama:
    """`config` and `weights` have the names that transformers gives them. `bits` is 16, 8 or 4."""

    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Any], bits: int = 16, context: int = 1024):
        rope = {"rope_theta": config.get("rope_theta", 1e4), **(config.get("rope_parameters") or {})}
        is_plain = rope.get("rope_type", "default") == "default" and not config.get("rope_scaling")
        if config.get("model_type") != "llama" or config.get("hidden_act", "silu") != "silu" or not is_plain:
            raise ValueError("this example runs Llama models with silu and an unscaled rotary embedding")
        self.weights = {name: stored(name, weight, bits) for name, weight in weights.items()}
        self.eps, self.context = config["rms_norm_eps"], context
        self.head_size = size = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
        angles = np.outer(np.arange(context), rope["rope_theta"] ** -(np.arange(0, size, 2) / size))
        self.turns = wo.array(np.stack([np.cos(angles), np.sin(angles)], 1))
        shape = (config.get("num_key_value_heads") or config["num_attention_heads"], context, size)
        self.caches = [[wo.zeros(shape, np.float16) for _ in "kv"] for _ in range(config["num_hidden_layers"])]
        self.step = wo.compile(self.next_token)

    def __call__(self, tokens: Any, position: Any, every: bool = False) -> wo.Array:
        """The logits after the last of the tokens, or after `every` one. The first is at `position`, a 0-d array."""
        count, weights = tokens.shape[0], self.weights
        places, length = position + wo.arange(count), position + count
        turns = wo.take(self.turns, places, 0)
        cos, sin = turns[:, 0], turns[:, 1]

        def linear(x: wo.Array, name: str) -> wo.Array:
            return wo.linear(x, weights[f"{name}.weight"], weights.get(f"{name}.bias"))

        def norm(x: wo.Array, name: str) -> wo.Array:
            return wo.rms_norm(x, x.shape[-1], weights[f"{name}.weight"], self.eps)

        def heads(x: wo.Array) -> wo.Array:
            return x.reshape(count, x.shape[1] // self.head_size, self.head_size).swapaxes(0, 1)

        x = wo.take(weights["model.embed_tokens.weight"], tokens, 0).astype(np.float32)
        for number, (keys, values) in enumerate(self.caches):
            layer = f"model.layers.{number}"
            normal = norm(x, f"{layer}.input_layernorm")
            query, key, value = (heads(linear(normal, f"{layer}.self_attn.{each}_proj")) for each in "qkv")
            keys[:, places] = wo.rotary_embedding(key, cos, sin)
            values[:, places] = value
            mixed = wo.scaled_dot_product_attention(
                wo.rotary_embedding(query, cos, sin), keys, values, is_causal="end", enable_gqa=True, key_lengths=length
            )
            x = x + linear(mixed.swapaxes(0, 1).reshape(count, -1), f"{layer}.self_attn.o_proj")
            normal = norm(x, f"{layer}.post_attention_layernorm")
            gated = wo.silu(linear(normal, f"{layer}.mlp.gate_proj")) * linear(normal, f"{layer}.mlp.up_proj")
            x = x + linear(gated, f"{layer}.mlp.down_proj")
        head = "lm_head" if "lm_head.weight" in weights else "model.embed_tokens"
        return linear(norm(x if every else x[-1], "model.norm"), head)

    def next_token(self, tokens: Any, position: Any, seed: Any, **sampling: Any) -> tuple[wo.Array, wo.Array]:
        """The token that follows one token or several, and its position."""
        tokens = tokens if tokens.ndim else tokens[None]
        after = position + tokens.shape[0]
        return wo.sample_logits(self(tokens, position), seed=seed * self.context + after, **sampling), after

    def generate(self, *args: Any, **kwargs: Any) -> Iterator[int]:
        """The tokens of `batches`, one by one."""
        return chain.from_iterable(self.batches(*args, **kwargs))

    def batches(
        self, prompt: Sequence[int], most: int, start: int = 0, seed: int = 0, **sampling: Any
    ) -> Iterator[list[int]]:
        """Up to `most` tokens after the prompt, a few at a time. The caches already hold its first `start` tokens."""
        if len(prompt) > self.context:
            raise ValueError(f"the conversation has {len(prompt)} tokens, and the context holds {self.context}")
        token, position, seeds = wo.array(prompt[start:]), wo.array(start), wo.array(seed)
        queued, count = [], min(most, self.context - len(prompt) + 1)
        for done in range(1, count + 1):
            token, position = self.step(token, position, seeds, **sampling)
            queued.append(token)
            # The first two steps may have been compiled, so they are shown at once.
            if done <= 2 or len(queued) == AHEAD or done == count:
                yield [each.item() for each in queued]
                queued = []


def stored(name: str, weight: Any, bits: int) -> Any:
    if isinstance(weight, wo.Quantized):
        return weight
    if weight.ndim == 1:
        return wo.array(weight.astype(np.float32))
    if bits == 16:
        return weight.astype(np.float16)
    # Every logit is one row of these, so their rounding is not averaged away.
    bits = 8 if name in ("model.embed_tokens.weight", "lm_head.weight") else bits
    return wo.quantize(weight.astype(np.float32), bits, symmetric=True, scale_dtype=np.float16)


def fetch(name: str, model: str = REPOSITORY) -> Path:
    """A file of a model that is a folder, or else a repository of Hugging Face's."""
    from huggingface_hub import hf_hub_download

    return Path(model, name) if Path(model).is_dir() else Path(hf_hub_download(model, name))


def load(model: str = REPOSITORY, bits: int = 16, context: int = 1024) -> Llama:
    import ml_dtypes  # noqa: F401  It teaches NumPy bfloat16.
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    config, path = json.loads(fetch("config.json", model).read_bytes()), fetch("model.safetensors", model)
    try:
        return Llama(config, load_file(path), bits, context)
    except SafetensorError as error:
        raise ValueError(f"{path} cannot be read: {error}") from None


class Conversation:
    """The tokens of a chat in ChatML, the format that SmolLM2 was taught."""

    def __init__(self, model: str = REPOSITORY) -> None:
        from tokenizers import Tokenizer

        self.tokenizer = Tokenizer.from_str(fetch("tokenizer.json", model).read_text("utf-8-sig"))
        self.tokenizer.encode_special_tokens = True  # A marker that someone types stays text.
        self.start, self.end = (self.tokenizer.token_to_id(f"<|im_{each}|>") for each in ("start", "end"))
        if self.start is None or self.end is None:
            raise ValueError("this example needs a model that chats in ChatML")
        self.tokens = [self.start, *self.encode(f"system\n{SYSTEM}")]

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)

    def ask(self, question: str) -> None:
        for text in (f"user\n{question}", "assistant\n"):
            self.tokens += [self.end, *self.encode("\n"), self.start, *self.encode(text)]


def answer(model: Llama, chat: Conversation, known: int, most: int, **sampling: Any) -> None:
    from tokenizers.decoders import DecodeStream

    stream, marks = DecodeStream(skip_special_tokens=True), []
    for tokens in model.batches(list(chat.tokens), most, known, **sampling):
        marks.append((time.perf_counter(), len(tokens)))
        for token in takewhile(lambda token: token != chat.end, tokens):
            chat.tokens.append(token)
            print(stream.step(chat.tokenizer, token) or "", end="", flush=True)
        if chat.end in tokens:
            break
    print()
    if len(marks) > 2:
        speed = sum(count for _, count in marks[2:]) / (marks[-1][0] - marks[1][0])
        print(f"[{speed:.1f} tokens a second on {wo.current_device().name}]", file=sys.stderr)


def questions() -> Iterator[str]:
    with suppress(EOFError):
        while True:
            if question := input("> ").strip():
                yield question


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", help="default: read questions from the terminal until Ctrl-D")
    parser.add_argument("--model", default=REPOSITORY, help=f"a folder or a repository (default: {REPOSITORY})")
    parser.add_argument("--bits", type=int, choices=(16, 8, 4), default=16, help="for each weight (default: 16)")
    parser.add_argument("--context", type=int, default=1024, help="the most tokens in a conversation (default: 1024)")
    parser.add_argument("--tokens", type=int, default=256, help="the most tokens in an answer (default: 256)")
    parser.add_argument("--temperature", type=float, default=0.0, help="default: 0, always the likeliest token")
    parser.add_argument("--top-k", type=int, default=50, help="default: 50")
    parser.add_argument("--top-p", type=float, default=0.9, help="default: 0.9")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if min(args.context, args.tokens) < 1:
        parser.error("--context and --tokens must be at least 1")
    sampling = {name: getattr(args, name) for name in ("temperature", "top_k", "top_p", "seed")}
    try:
        chat, model, known = Conversation(args.model), load(args.model, args.bits, args.context), 0
        for question in questions() if args.question is None else [args.question]:
            chat.ask(question)
            answer(model, chat, known, args.tokens, **sampling)
            known = len(chat.tokens) - 1
    except (OSError, ValueError) as error:
        parser.error(str(error))
    except KeyError as name:
        parser.error(f"{args.model} has no {name}")
    except KeyboardInterrupt:
        print()


if __name__ == "__main__":
    main()
