"""A Llama and a GPT-2 with a cache, exported by PyTorch, then optimised and quantised by ONNX Runtime."""

import logging
from pathlib import Path
from typing import Any

import onnx
import torch
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.optimizer import optimize_model
from torch import Tensor, nn

from tools.benchmark.onnx_decoders import BLOCK, step_inputs
from tools.benchmark.row import Shape

INPUTS = ("input_ids", "attention_mask", "position_ids")


class RmsNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Any:
        return self.weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5))


def _heads(x: Tensor, size: int) -> Tensor:
    return x.reshape(x.shape[0], x.shape[1], -1, size).transpose(1, 2)


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, size: int) -> Tensor:
    weights = (query @ key.transpose(2, 3) * size**-0.5 + mask).softmax(-1)
    return (weights @ value).transpose(1, 2).flatten(2)


class LlamaLayer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        width, shared, self.shape = shape.width, shape.key_heads * shape.head_size, shape
        sizes = [(width, each) for each in (width, shared, shared, width, shape.hidden, shape.hidden)]
        self.query, self.key, self.value, self.merge, self.gate, self.up = (nn.Linear(*each, False) for each in sizes)
        self.down, self.norms = nn.Linear(shape.hidden, width, False), nn.ModuleList(map(RmsNorm, [width] * 2))

    def repeated(self, x: Tensor) -> Tensor:
        shape = self.shape
        apart = x[:, :, None].expand(-1, -1, shape.heads // shape.key_heads, -1, -1)
        return apart.reshape(x.shape[0], shape.heads, x.shape[2], shape.head_size)

    def forward(self, x: Tensor, mask: Tensor, turns: tuple[Tensor, Tensor], keys: Tensor, values: Tensor) -> Any:
        size, normed, (cos, sin) = self.shape.head_size, self.norms[0](x), turns
        query, key, value = (_heads(project(normed), size) for project in (self.query, self.key, self.value))
        query, key = (
            each * cos + torch.cat([-each[..., size // 2 :], each[..., : size // 2]], -1) * sin for each in (query, key)
        )
        keys, values = torch.cat([keys, key], 2), torch.cat([values, value], 2)
        x = x + self.merge(_attend(query, self.repeated(keys), self.repeated(values), mask, size))
        normed = self.norms[1](x)
        return x + self.down(nn.functional.silu(self.gate(normed)) * self.up(normed)), keys, values


class Gpt2Layer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        width, self.shape = shape.width, shape
        self.project, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.feed = nn.Sequential(nn.Linear(width, shape.hidden), nn.GELU("tanh"), nn.Linear(shape.hidden, width))
        self.norms = nn.ModuleList(map(nn.LayerNorm, [width] * 2))

    def forward(self, x: Tensor, mask: Tensor, _: object, keys: Tensor, values: Tensor) -> Any:
        size, parts = self.shape.head_size, self.project(self.norms[0](x)).split(self.shape.width, 2)
        query, key, value = (_heads(each, size) for each in parts)
        keys, values = torch.cat([keys, key], 2), torch.cat([values, value], 2)
        x = x + self.merge(_attend(query, keys, values, mask, size))
        return x + self.feed(self.norms[1](x)), keys, values


class LanguageModel(nn.Module):
    def __init__(self, kind: str, shape: Shape) -> None:
        super().__init__()
        layer, norm = {"Llama": (LlamaLayer, RmsNorm), "GPT-2": (Gpt2Layer, nn.LayerNorm)}[kind]
        self.words, self.head = (
            nn.Embedding(shape.vocabulary, shape.width),
            nn.Linear(shape.width, shape.vocabulary, False),
        )
        self.places = nn.Embedding(shape.positions, shape.width) if kind == "GPT-2" else None
        self.layers, self.norm = nn.ModuleList(layer(shape) for _ in range(shape.layers)), norm(shape.width)
        self.rates = 1e4 ** -(torch.arange(0, shape.head_size, 2) / shape.head_size)

    def forward(self, input_ids: Tensor, attention_mask: Tensor, position_ids: Tensor, *pasts: Tensor) -> Any:
        x = self.words(input_ids) if self.places is None else self.words(input_ids) + self.places(position_ids)
        angles = position_ids[:, None, :, None].float() * self.rates
        angles, seen = torch.cat([angles, angles], -1), torch.arange(attention_mask.shape[1])
        allowed = (seen <= seen[pasts[0].shape[2] :, None]) & (attention_mask[:, None, None] > 0)
        mask, turns, presents = torch.where(allowed, 0, torch.finfo(x.dtype).min), (angles.cos(), angles.sin()), []
        for layer, keys, values in zip(self.layers, pasts[::2], pasts[1::2], strict=True):
            x, *cache = layer(x, mask, turns, keys, values)
            presents += cache
        return self.head(self.norm(x)), *presents


def export(kind: str, shape: Shape, path: Path) -> None:
    torch.manual_seed(0)
    model = LanguageModel(kind, shape).eval()
    for parameter in model.parameters():
        if parameter.ndim == 1:  # Gains start as all ones, which would hide them from the check.
            parameter.detach().add_(torch.rand_like(parameter) / 4)
    pasts, presents = shape.cache_names("past_key_values"), shape.cache_names("present")
    given = [*map(torch.from_numpy, step_inputs(INPUTS, [[1, 2, 3]] * 2, 5).values())]
    given += [torch.zeros(2, shape.key_heads, 5, shape.head_size) for _ in pasts]
    axes = {name: {0: "batch", 1: "total" if name == "attention_mask" else "count"} for name in (*INPUTS, "logits")}
    axes |= {name: {0: "batch", 2: "past" if name in pasts else "total"} for name in (*pasts, *presents)}
    names = {"input_names": [*INPUTS, *pasts], "output_names": ["logits", *presents], "dynamic_axes": axes}
    with torch.no_grad():
        torch.onnx.export(model, tuple(given), str(path), **names, opset_version=17, dynamo=False)


def optimise(source: Path, shape: Shape, path: Path) -> None:
    optimize_model(str(source), "gpt2", shape.heads, shape.width, opt_level=1).save_model_to_file(str(path))


def quantise(source: Path, path: Path) -> None:
    logging.getLogger(MatMulNBitsQuantizer.__module__).setLevel(logging.WARNING)
    settings = {"block_size": BLOCK, "is_symmetric": True, "op_types_to_quantize": ("MatMul", "Gather")}
    quantiser = MatMulNBitsQuantizer(onnx.load(source), **settings)
    quantiser.process()
    onnx.save(quantiser.model.model, path)
