"""Well-known architectures with seeded random weights, exported from PyTorch as ONNX files."""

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


class Segmenter(nn.Module):
    """A feature pyramid on ResNet-18, which gives each pixel's chance of being the subject."""

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.encoder = timm.create_model("resnet18", features_only=True)
        self.sides = nn.ModuleList(nn.Conv2d(count, width, 1) for count in self.encoder.feature_info.channels())
        self.blends = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in self.sides[1:])
        self.head = nn.Conv2d(width, 1, 1)

    def forward(self, image: torch.Tensor) -> Any:
        *finer, x = (side(each) for side, each in zip(self.sides, self.encoder(image), strict=True))
        for blend, skip in zip(self.blends, reversed(finer), strict=True):
            x = blend(skip + nn.functional.interpolate(x, skip.shape[2:], mode="bilinear")).relu()
        return nn.functional.interpolate(self.head(x), image.shape[2:], mode="bilinear").sigmoid()


OWN_MODELS = {"MiniLM-L6": MiniLM, "Segmenter": Segmenter}


def build(name: str) -> nn.Module:
    torch.manual_seed(0)
    model: nn.Module = timm.create_model(TIMM_NAMES[name]) if name in TIMM_NAMES else OWN_MODELS[name]()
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


def export_for_any_size(name: str, folder: Path, calls: list[dict[str, Tensor]]) -> list[Tensor]:
    """The same with the last axes left open, and a result for each call."""
    model, given = build(name), [tuple(map(torch.from_numpy, inputs.values())) for inputs in calls]
    axes = {key: {1: "length"} if x.ndim == 2 else {2: "height", 3: "width"} for key, x in calls[0].items()}
    with torch.no_grad():
        path = str(onnx_path(name, folder))
        torch.onnx.export(model, given[0], path, input_names=[*axes], dynamic_axes=axes, opset_version=17, dynamo=False)
        return [np.asarray(model(*tensors)) for tensors in given]
