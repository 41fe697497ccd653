"""Classify a photo with ResNet-18: python examples/resnet18.py [PHOTO] [--weights model.safetensors]"""

from collections.abc import Mapping
from typing import Any

import wgpuops as wo

REPOSITORY = "timm/resnet18.a1_in1k"
CROP = 0.95
BATCH_NORM = ("running_mean", "running_var", "weight", "bias")


def forward(weights: Mapping[str, Any], x: Any, ops: Any = wo) -> Any:
    """Logits [N, 1000] for images [N, 3, H, W]. `weights` has timm's names; `ops` is anything with wgpuops's."""

    def conv_norm(x: Any, conv: str, norm: str, stride: int = 1) -> Any:
        kernel = weights[f"{conv}.weight"]
        x = ops.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        return ops.batch_norm(x, *(weights[f"{norm}.{part}"] for part in BATCH_NORM))

    def block(x: Any, name: str, stride: int) -> Any:
        y = ops.relu(conv_norm(x, f"{name}.conv1", f"{name}.bn1", stride))
        y = conv_norm(y, f"{name}.conv2", f"{name}.bn2")
        if stride > 1:
            x = conv_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return ops.relu(ops.add(y, x))

    x = ops.relu(conv_norm(x, "conv1", "bn1", stride=2))
    x = ops.max_pool2d(x, kernel_size=3, stride=2, padding=1)
    for layer, stride in enumerate((1, 2, 2, 2), start=1):
        x = block(x, f"layer{layer}.0", stride)
        x = block(x, f"layer{layer}.1", 1)
    return ops.linear(ops.mean(x, axis=(2, 3)), weights["fc.weight"], weights["fc.bias"])


if __name__ == "__main__":
    from imagenet import classify

    classify(forward, REPOSITORY, CROP, __doc__)
