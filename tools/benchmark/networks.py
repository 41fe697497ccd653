"""The example networks with seeded random weights, which need no download and take as long as real ones."""

import importlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tools.benchmark.row import Tensor

# A convolution's name, its batch norm's name and its weight's shape.
Layer = tuple[str, str, tuple[int, int, int, int]]
# Without this the image would fade behind the biases, and a fault in an early layer with it.
RECTIFIER_GAIN = 1.25


def _resnet18() -> Iterator[Layer]:
    yield "conv1", "bn1", (64, 3, 7, 7)
    inputs = 64
    for layer, width in enumerate((64, 128, 256, 512), start=1):
        for block in (f"layer{layer}.0", f"layer{layer}.1"):
            yield f"{block}.conv1", f"{block}.bn1", (width, inputs, 3, 3)
            yield f"{block}.conv2", f"{block}.bn2", (width, width, 3, 3)
            if inputs != width:
                yield f"{block}.downsample.0", f"{block}.downsample.1", (width, inputs, 1, 1)
            inputs = width


def _mobilenetv2() -> Iterator[Layer]:
    yield "conv_stem", "bn1", (32, 3, 3, 3)
    yield "blocks.0.0.conv_dw", "blocks.0.0.bn1", (32, 1, 3, 3)
    yield "blocks.0.0.conv_pw", "blocks.0.0.bn2", (16, 32, 1, 1)
    inputs = 16
    for stage, (blocks, width) in enumerate(((2, 24), (3, 32), (4, 64), (3, 96), (3, 160), (1, 320)), start=1):
        for block in (f"blocks.{stage}.{index}" for index in range(blocks)):
            yield f"{block}.conv_pw", f"{block}.bn1", (6 * inputs, inputs, 1, 1)
            yield f"{block}.conv_dw", f"{block}.bn2", (6 * inputs, 1, 3, 3)
            yield f"{block}.conv_pwl", f"{block}.bn3", (width, 6 * inputs, 1, 1)
            inputs = width
    yield "conv_head", "bn2", (1280, 320, 1, 1)


LAYOUTS = {"resnet18": (_resnet18, "fc"), "mobilenetv2": (_mobilenetv2, "classifier")}


def random_weights(network: str, seed: int = 0) -> dict[str, Tensor]:
    rng = np.random.default_rng(seed)

    def normal(*shape: int) -> Tensor:
        return rng.standard_normal(shape, np.float32) / np.float32(math.sqrt(math.prod(shape[1:])))

    layers, classifier = LAYOUTS[network]
    weights = {}
    for conv, norm, shape in layers():
        weights[f"{conv}.weight"] = normal(*shape) * RECTIFIER_GAIN
        for part in ("running_mean", "bias"):
            weights[f"{norm}.{part}"] = normal(shape[0]) / 10
        for part in ("running_var", "weight"):
            weights[f"{norm}.{part}"] = rng.uniform(0.75, 1.5, shape[0]).astype(np.float32)
    return weights | {f"{classifier}.weight": normal(1000, shape[0]), f"{classifier}.bias": normal(1000) / 10}


def forward(network: str) -> Callable[..., Any]:
    function: Callable[..., Any] = importlib.import_module(f"examples.{network}").forward
    return function
