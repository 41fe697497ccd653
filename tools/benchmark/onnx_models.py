"""Three well-known architectures with seeded random weights, exported from PyTorch as ONNX files."""

from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from torch import nn

from tools.benchmark.contenders.trial import onnx_inputs, onnx_path
from tools.benchmark.row import Tensor

TIMM_NAMES = {"ResNet-50": "resnet50", "ViT-base": "vit_base_patch16_224"}
WIDTH, HEADS, LAYERS, VOCABULARY, POSITIONS = 384, 12, 6, 30522, 512


class EncoderLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.merge = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.feed = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH, 1e-12), nn.LayerNorm(WIDTH, 1e-12)

    def forward(self, x: torch.Tensor, mask: torch.Tensor) -> Any:
        query, key, value = (
            project(x).reshape(1, -1, HEADS, WIDTH // HEADS).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        attention = (query @ key.transpose(2, 3) / (WIDTH // HEADS) ** 0.5 + mask).softmax(-1)
        x = self.first_norm(x + self.merge((attention @ value).transpose(1, 2).reshape(1, -1, WIDTH)))
        return self.second_norm(x + self.feed(x))


class MiniLM(nn.Module):
    """The BERT encoder of all-MiniLM-L6-v2."""

    def __init__(self) -> None:
        super().__init__()
        self.words, self.places, self.kinds = (nn.Embedding(count, WIDTH) for count in (VOCABULARY, POSITIONS, 2))
        self.norm = nn.LayerNorm(WIDTH, 1e-12)
        self.layers = nn.ModuleList(EncoderLayer() for _ in range(LAYERS))

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor, token_type_ids: torch.Tensor) -> Any:
        x = self.norm(self.words(input_ids) + self.kinds(token_type_ids) + self.places.weight[: input_ids.shape[1]])
        mask = (1 - attention_mask[:, None, None, :].float()) * torch.finfo(torch.float32).min
        for layer in self.layers:
            x = layer(x, mask)
        return x


def build(name: str) -> nn.Module:
    torch.manual_seed(0)
    model: nn.Module = timm.create_model(TIMM_NAMES[name]) if name in TIMM_NAMES else MiniLM()
    for parameter in model.parameters():
        # Gains and biases start as all ones or all zeros, which would hide whole branches from the check.
        if parameter.ndim == 1:
            parameter.detach().add_(torch.rand_like(parameter) / 4)
    return model.eval()


def export(name: str, folder: Path) -> Tensor:
    """Write the file, and return PyTorch's result on the CPU."""
    model, inputs = build(name), onnx_inputs(name)
    tensors = tuple(map(torch.from_numpy, inputs.values()))
    with torch.no_grad():
        # The TorchScript exporter takes a tenth of the time of the newer one.
        path = onnx_path(name, folder)
        torch.onnx.export(model, tensors, str(path), input_names=list(inputs), opset_version=17, dynamo=False)
        return np.asarray(model(*tensors))
