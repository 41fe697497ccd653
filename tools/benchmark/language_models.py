"""examples/chat.py's Llama with random 4-bit weights, beside llama.cpp where `llama-bench` is on the PATH."""

import importlib
import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import wgpuops as wo
from tools.benchmark.row import LLAMAS, Shape
from wgpuops.reference import max_error

BLOCK, PROMPT, TOKENS, REPEATS = 32, 512, 128, 3
CONTEXT, LONG_CONTEXT = 1024, 4096
# Decoding and prefill share no kernel, but both round their caches to float16.
ERROR_LIMIT = 5e-3
# llama.cpp's name for each weight of a layer.
GGUF_NAMES = {
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}


def tensors(shape: Shape) -> Iterator[tuple[str, str, tuple[int, ...]]]:
    """Each weight's name in transformers and in llama.cpp, and its shape."""
    width, hidden, shared = shape.width, shape.hidden, shape.head_size * shape.key_heads
    attention = [(width,), (width, width), (shared, width), (shared, width), (width, width)]
    sizes = [*attention, (width,), (hidden, width), (hidden, width), (width, hidden)]
    yield "model.embed_tokens.weight", "token_embd.weight", (shape.vocabulary, width)
    yield "model.norm.weight", "output_norm.weight", (width,)
    for layer in range(shape.layers):
        for (ours, theirs), size in zip(GGUF_NAMES.items(), sizes, strict=True):
            yield f"model.layers.{layer}.{ours}.weight", f"blk.{layer}.{theirs}.weight", size


def _scales(generator: np.random.Generator, outputs: int, inputs: int) -> Any:
    """Of either sign, since the codes' mean is not zero, and of a size that keeps each result near 1."""
    size = np.float16(0.2 * inputs**-0.5)
    return np.where(generator.integers(2, size=(outputs, inputs // BLOCK), dtype=np.bool_), size, -size)


def random_weights(shape: Shape) -> dict[str, Any]:
    names, _, sizes = zip(*tensors(shape), strict=True)
    # Each weight starts at another place of these, which is far quicker than drawing billions.
    values = np.random.default_rng(0).integers(-8, 8, max(map(np.prod, sizes)) + len(sizes), np.int8)

    def drawn(number: int, size: tuple[int, ...]) -> Any:
        generator = np.random.default_rng(number)
        if len(size) == 1:
            return generator.uniform(0.5, 1.5, size).astype(np.float32)
        return wo.Quantized(values[number : number + np.prod(size)].reshape(size), _scales(generator, *size), bits=4)

    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        return dict(zip(names, pool.map(drawn, range(len(sizes)), sizes), strict=True))


def llama(shape: Shape, weights: dict[str, Any], context: int) -> Any:
    config = {
        "model_type": "llama",
        "rms_norm_eps": 1e-5,
        "hidden_size": shape.width,
        "num_hidden_layers": shape.layers,
    }
    config |= {"num_attention_heads": shape.heads, "num_key_value_heads": shape.key_heads}
    return importlib.import_module("examples.chat").Llama(config, weights, 4, context)


def _least_time(work: Callable[[], object]) -> float:
    work()
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def decoding(model: Any, start: int, tokens: int = TOKENS) -> Callable[[], object]:
    """Greedy tokens from position `start` on, each read by the host."""
    prompt = [1] * (start + 1)
    return lambda: list(model.generate(prompt, tokens, start, temperature=0))


def prefill(model: Any, tokens: int = PROMPT) -> Callable[[], object]:
    prompt = np.random.default_rng(0).integers(100, size=tokens).tolist()
    return lambda: list(model.generate(prompt, 1, temperature=0))


def check(model: Any) -> float:
    """The logits of a decoded token against those of the same token in a prompt."""
    forward, prompt = wo.compile(model), np.arange(70)
    expected = forward(prompt, np.array(0)).numpy()
    error = max_error(forward(prompt[-1:], np.array(len(prompt) - 1)).numpy(), expected)
    if error > ERROR_LIMIT or not np.isfinite(expected).all():
        raise RuntimeError(f"decoding departs from prefill by {error:.1e}")
    return error


def ours(shape: Shape) -> dict[str, float]:
    model = llama(shape, weights := random_weights(shape), CONTEXT)
    check(model)
    figures = {"prefill": PROMPT / _least_time(prefill(model)), "decode": TOKENS / _least_time(decoding(model, 0))}
    model = llama(shape, weights, LONG_CONTEXT + TOKENS)
    return figures | {"long decode": TOKENS / _least_time(decoding(model, LONG_CONTEXT))}


def write_gguf(shape: Shape, path: Path) -> None:
    import gguf

    writer, generator = gguf.GGUFWriter(path, "llama"), np.random.default_rng(0)
    writer.add_block_count(shape.layers)
    writer.add_context_length(2 * LONG_CONTEXT)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.hidden)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.key_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(shape.vocabulary)
    writer.add_tokenizer_model("no_vocab")
    blocks: dict[tuple[int, ...], Any] = {}
    for _, name, size in tensors(shape):
        if len(size) == 1:
            writer.add_tensor(name, np.ones(size, np.float32))
            continue
        if size not in blocks:  # Each is a float16 scale and 16 bytes of codes.
            scales = _scales(generator, *size)
            codes = generator.integers(256, size=(*scales.shape, BLOCK // 2), dtype=np.uint8)
            blocks[size] = np.concatenate([scales[..., None].view(np.uint8), codes], -1).reshape(size[0], -1)
        writer.add_tensor(name, blocks[size], raw_dtype=gguf.GGMLQuantizationType.Q4_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_bench(path: Path, prompt: int, tokens: int, *, tensor_cores: bool) -> float:
    hidden = {} if tensor_cores else {"GGML_VK_DISABLE_COOPMAT": "1", "GGML_VK_DISABLE_COOPMAT2": "1"}
    options = f"-p {prompt} -n {tokens} -fa 1 -ngl 99 -r {REPEATS} -o json".split()
    run = subprocess.run(
        ["llama-bench", "-m", path, *options], env=os.environ | hidden, capture_output=True, check=True
    )
    (result,) = json.loads(run.stdout)
    if "Vulkan" not in result["backends"] or not result["gpu_info"]:
        raise RuntimeError(f"llama-bench found no GPU through Vulkan; its backends are {result['backends']}")
    return float(max(result["samples_ts"]))


def peer(shape: Shape, scratch: Path) -> dict[str, float]:
    """Decoding as llama.cpp comes, and prefill without the tensor cores that WebGPU cannot reach."""
    write_gguf(shape, path := scratch / "llama.gguf")
    decode = llama_bench(path, 0, TOKENS, tensor_cores=True)
    return {"decode": decode, "prefill": llama_bench(path, PROMPT, 0, tensor_cores=False)}


def measure(scratch: Path) -> dict[str, float]:
    figures: dict[str, float] = {}
    for title, shape in LLAMAS.items():
        figures |= {f"{title} wgpuops {name}": speed for name, speed in ours(shape).items()}
        wo.current_device().trim()
        if shutil.which("llama-bench"):
            figures |= {f"{title} llama.cpp {name}": speed for name, speed in peer(shape, scratch).items()}
    return figures
