"""Every row of the benchmark."""

import random
from collections.abc import Iterator
from dataclasses import replace

from tools.benchmark.op_rows import conv, op_rows
from tools.benchmark.op_sizes import per_channel, weight
from tools.benchmark.row import ONNX_FILE, Data, Row

# Stages of ResNet, VGG, U-Net, MobileNet, EfficientNet, YOLO, ConvNeXt and ViT: (inputs, side, outputs, kernel,
# stride). Zero outputs means depthwise.
CONV_LAYERS = (
    *((width, side, width, 3, 1) for width, side in ((128, 28), (256, 14), (512, 7), (128, 112), (256, 56), (64, 80))),
    *((width, side, 2 * width, 3, 2) for width, side in ((64, 56), (128, 28), (256, 14), (32, 160), (128, 40))),
    *((width, side, 4 * width, 1, 1) for width, side in ((64, 56), (128, 28), (256, 14), (512, 7), (96, 56))),
    *((4 * width, side, width, 1, 1) for width, side in ((128, 28), (256, 14), (512, 7), (192, 28))),
    *((width, side, 6 * width, 1, 1) for width, side in ((16, 112), (24, 56), (40, 28), (112, 14), (160, 7))),
    *((6 * width, side, width, 1, 1) for width, side in ((24, 56), (32, 28), (96, 14), (192, 7))),
    *((32, 112, 0, 3, 1), (96, 112, 0, 3, 2), (384, 14, 0, 3, 1), (240, 28, 0, 5, 1), (672, 14, 0, 5, 2)),
    *((96, 56, 0, 7, 1), (3, 224, 64, 7, 2), (3, 224, 32, 3, 2), (3, 224, 96, 4, 4), (3, 224, 768, 16, 16)),
)
# Layers of MiniLM, BERT, ViT, CLIP, Whisper, GPT-2 and classifiers: (rows per sample, inputs, outputs).
LINEAR_LAYERS = (
    *(
        (tokens, *sides)
        for tokens, width in ((128, 384), (384, 768), (197, 768), (77, 512), (257, 1024), (1500, 384))
        for sides in ((width, width), (width, 3 * width), (width, 4 * width), (4 * width, width))
        if tokens * width < 300_000 or sides == (width, width)
    ),
    *((1, 2048, 1000), (1, 4096, 4096), (1, 768, 50257), (1, 768, 3072)),
)
CONVS_DRAWN, LINEARS_DRAWN = 12, 6


def _headline() -> Iterator[Row]:
    for side in (4096, 1024):
        yield Row(f"matmul {side}^3", "matmul", (Data((side, side), -0.1, 0.1),) * 2, tune=True)
    yield replace(conv("conv 3x3, 8x64x56x56 to 64", (8, 64, 56, 56), 64, 3), tune=True)
    yield replace(conv("conv 3x3, 1x64x56x56 to 64", (1, 64, 56, 56), 64, 3), tune=True)
    yield replace(conv("conv 1x1, 8x256x56x56 to 64", (8, 256, 56, 56), 64, 1), tune=True)
    yield replace(conv("depthwise 3x3, 8x144x56x56", (8, 144, 56, 56), 144, 3, groups=144), tune=True)
    x, gain = Data((8192, 4096)), per_channel(4096)
    yield Row("softmax 8192x4096", "softmax", (x,), {"dim": 1})
    yield Row("layer norm 8192x4096", "layer_norm", (x, (4096,), gain, gain))
    yield Row("add, 2^25 elements", "add", (x, x))
    yield from _networks(batch=1)


def _networks(batch: int) -> Iterator[Row]:
    for title, op in (("ResNet-18", "resnet18"), ("MobileNetV2", "mobilenetv2")):
        name = title if batch == 1 else f"{title}, batch {batch}"
        yield Row(name, op, (Data((batch, 3, 224, 224)),), tune=batch == 1)


def _quantised() -> Iterator[Row]:
    for bits in (4, 8):
        operands = Data((1, 4096)), weight(14336, 4096)
        yield Row(f"int{bits} linear, one row, 4096 to 14336", "linear", operands, bits=bits, peers=False)


def _rounding() -> Iterator[Row]:
    """The products that `precision="fast"` changes, each with and without it."""
    prompt = Data((512, 4096)), weight(14336, 4096)
    yield Row("linear, 512 rows, 4096 to 14336", "linear", (*prompt, per_channel(14336)))
    square = weight(4096, 4096), per_channel(4096)
    strided = conv("conv 3x3/2, 32x128x28x28 to 256, float16", (32, 128, 28, 28), 256, 3, 2)
    for row in (
        Row("matmul 4096^3 float16", "matmul", (Data((4096, 4096), -0.1, 0.1),) * 2, dtype="float16"),
        Row("matmul 1024^3 float16", "matmul", (Data((1024, 1024), -0.1, 0.1),) * 2, dtype="float16"),
        Row("linear 4096^3 float16", "linear", (Data((4096, 4096)), *square), dtype="float16"),
        replace(strided, dtype="float16"),
        *(
            Row(f"int{bits} linear, 512 rows, 4096 to 14336", "linear", prompt, bits=bits, peers=False)
            for bits in (4, 8)
        ),
    ):
        yield from (row, replace(row, name=f"{row.name}, fast", precision="fast"))


def _drawn(seed: int) -> Iterator[Row]:
    draw = random.Random(seed)
    convs, linears = draw.sample(CONV_LAYERS, CONVS_DRAWN), draw.sample(LINEAR_LAYERS, LINEARS_DRAWN)
    for batch in (1, 32):
        for inputs, side, outputs, kernel, stride in convs:
            name = f"{kernel}x{kernel}/{stride}, {batch}x{inputs}x{side}x{side}"
            name = f"conv {name} to {outputs}" if outputs else f"depthwise {name}"
            row = conv(name, (batch, inputs, side, side), outputs or inputs, kernel, stride, 1 if outputs else inputs)
            yield replace(row, size=f"batch {batch}")
        for tokens, inputs, outputs in linears:
            operands = Data((batch * tokens, inputs)), weight(outputs, inputs), per_channel(outputs)
            name = f"linear {batch * tokens}x{inputs} to {outputs}"
            yield Row(name, "linear", operands, size=f"batch {batch}", written=batch * tokens * outputs)


def all_rows(seed: int) -> list[Row]:
    groups = {
        "headline": [*_headline()],
        "onnx": [Row(f"{name} (ONNX)", ONNX_FILE, (name,)) for name in ("MiniLM-L6", "ResNet-50", "ViT-base")],
        "extra": [*_rounding(), *_quantised(), *_networks(batch=32)],
        "drawn": [*_drawn(seed)],
    }
    # These are timed as most programs call them, on images in NCHW order.
    rows = [replace(row, group=group, channels_last=False) for group, members in groups.items() for row in members]
    return [*rows, *op_rows()]
