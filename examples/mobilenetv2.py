"""Classify a photo with MobileNetV2: python examples/mobilenetv2.py [PHOTO] [--weights model.safetensors]"""

from collections.abc import Mapping
from typing import Any

import wgpuops as wo

REPOSITORY = "timm/mobilenetv2_100.ra_in1k"
CROP = 0.875
BATCH_NORM = ("running_mean", "running_var", "weight", "bias")
# The number of blocks in each stage after the first, and the stride of the stage's first block.
STAGES = ((2, 2), (3, 2), (4, 2), (3, 1), (3, 2), (1, 1))


def forward(weights: Mapping[str, Any], x: Any, ops: Any = wo) -> Any:
    """Logits [N, 1000] for images [N, 3, H, W]. `weights` has timm's names; `ops` is anything with wgpuops's."""

    def conv_norm(x: Any, conv: str, norm: str, stride: int = 1) -> Any:
        kernel = weights[f"{conv}.weight"]
        groups = kernel.shape[0] if conv.endswith("_dw") else 1
        x = ops.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2, groups=groups)
        return ops.batch_norm(x, *(weights[f"{norm}.{part}"] for part in BATCH_NORM))

    def inverted_residual(x: Any, name: str, stride: int = 1) -> Any:
        x = ops.relu6(conv_norm(x, f"{name}.conv_pw", f"{name}.bn1"))
        x = ops.relu6(conv_norm(x, f"{name}.conv_dw", f"{name}.bn2", stride))
        return conv_norm(x, f"{name}.conv_pwl", f"{name}.bn3")

    x = ops.relu6(conv_norm(x, "conv_stem", "bn1", stride=2))
    x = ops.relu6(conv_norm(x, "blocks.0.0.conv_dw", "blocks.0.0.bn1"))
    x = conv_norm(x, "blocks.0.0.conv_pw", "blocks.0.0.bn2")
    for stage, (blocks, stride) in enumerate(STAGES, start=1):
        x = inverted_residual(x, f"blocks.{stage}.0", stride)
        for block in range(1, blocks):
            x = ops.add(inverted_residual(x, f"blocks.{stage}.{block}"), x)
    x = ops.relu6(conv_norm(x, "conv_head", "bn2"))
    return ops.linear(ops.mean(x, axis=(2, 3)), weights["classifier.weight"], weights["classifier.bias"])


if __name__ == "__main__":
    from imagenet import classify

    classify(forward, REPOSITORY, CROP, __doc__)
