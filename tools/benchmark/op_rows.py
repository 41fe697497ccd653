"""A row for every op, in each of its dtypes, at a small, an awkward and a large size."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tools.benchmark.everyday_rows import everyday_rows
from tools.benchmark.op_sizes import SIZES, Size, case, per_channel, weight
from tools.benchmark.row import INTEGER_SCALE, Data, Row

BINARY = """add subtract multiply divide floor_divide mod power minimum maximum arctan2 squared_difference
    equal not_equal less less_equal greater greater_equal hypot logaddexp copysign nextafter"""
UNARY = {
    (-2.0, 2.0): """abs negative square exp expm1 sin cos arctan sinh cosh tanh arcsinh ceil floor round sign isnan
        erf erfc relu relu6 leaky_relu sigmoid silu softplus hardswish hardsigmoid gelu copy
        isinf isfinite signbit trunc positive""",
    (1.25, 3.0): "sqrt rsqrt reciprocal log log2 log10 log1p arccosh",
    (-0.9, 0.9): "tan arcsin arccos arctanh erfinv",
}
OF_INTEGERS = """add subtract multiply floor_divide mod minimum maximum equal not_equal less less_equal greater
    greater_equal where clip abs negative square sign sum min max argmax copy transpose concatenate take"""
# These differ from other rows only in one expression, so they would tilt a mean over rows. The peers run them once.
REPEATS = {*BINARY.split(), *" ".join(UNARY.values()).split()} - {"add", "less", "relu", "gelu", "copy"}
WITHOUT_PEERS = "hypot logaddexp copysign nextafter isinf isfinite signbit trunc positive log2 log10"


def conv(name: str, shape: tuple[int, ...], outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> Row:
    operands = Data(shape), weight(outputs, shape[1] // groups, kernel, kernel), per_channel(outputs)
    # A kernel as wide as its stride cuts patches, and takes no padding.
    options = {"stride": stride, "padding": 0 if kernel == stride else kernel // 2, "groups": groups}
    written = math.prod(shape) // shape[1] * outputs // stride**2
    return Row(name, "conv2d", operands, options, channels_last=True, written=written)


def _elementwise(size: Size) -> Iterator[Row]:
    x, positive, mask = Data(size.matrix), Data(size.matrix, 1.25, 3.0), Data(size.matrix, dtype="bool")
    image, channels = Data(size.image), per_channel(size.image[1])
    for op in BINARY.split():
        yield case(op, positive if op == "power" else x, positive)
    for (low, high), ops in UNARY.items():
        yield from (case(op, Data(size.matrix, low, high)) for op in ops.split())
    for op, operands in (("logical_and", 2), ("logical_or", 2), ("logical_xor", 2), ("logical_not", 1)):
        yield replace(case(op, *[mask] * operands), dtype="bool")
    for op, operands in (("bitwise_and", 2), ("bitwise_or", 2), ("bitwise_xor", 2), ("invert", 1)):
        yield replace(case(op, *[x] * operands), dtype="int32")
    for op in ("left_shift", "right_shift"):
        yield replace(case(op, x, Data(size.matrix, 0, 8 / INTEGER_SCALE)), dtype="int32")
    yield case("add row", x, Data(size.matrix[1:]))
    yield case("add column", x, Data((size.matrix[0], 1)))
    yield case("where", mask, x, positive)
    yield case("clip", x, min=-1, max=1)
    yield case("astype float16", Data(size.matrix, dtype="float32"), dtype="float16")
    yield case("prelu", image, channels)
    yield case("scale", image, channels, channels)
    yield case("batch_norm", image, channels, channels, channels, channels)


def _reductions(size: Size) -> Iterator[Row]:
    x, width = Data(size.matrix), size.matrix[1]
    for op in ("sum", "mean", "min", "max", "argmax"):
        yield case(f"{op} rows", x, axis=1)
    yield case("prod rows", Data(size.matrix, 0.99, 1.01), axis=1)
    yield case("sum columns", x, axis=0)
    yield case("argmax columns", x, axis=0)
    yield case("mean all", Data(size.matrix, 1.25, 3.0), axis=(0, 1))
    yield case("max channels", Data(size.image), axis=1)
    yield case("cumsum", x, axis=1)
    yield case("softmax", x, dim=1)
    yield case("softmax columns", x, dim=0)
    yield case("softmax channels", Data(size.image), dim=1)
    yield case("log_softmax", x, dim=1)
    yield case("layer_norm", x, (width,), per_channel(width), per_channel(width))
    yield case("rms_norm", x, (width,), per_channel(width), eps=1e-5)


def _movement(size: Size) -> Iterator[Row]:
    (rows, width), (batch, channels, height, across) = size.matrix, size.image
    x, image = Data(size.matrix), Data(size.image)
    yield case("transpose", x, axes=(1, 0))
    yield case("transpose to channels last", image, axes=(0, 2, 3, 1))
    yield case("reshape", x, (width, rows))
    yield replace(case("broadcast_to", Data((1, width)), size.matrix), written=rows * width)
    yield case("concatenate", [Data((rows, width // 2))] * 2, axis=1)
    yield case("take", x, Data((rows,), 0, rows / INTEGER_SCALE, dtype="int32"), axis=0)
    inner = Data((batch, channels, height - 4, across - 4))
    for mode in ("constant", "replicate", "reflect"):
        yield case(f"pad {mode}", inner, (2, 2, 2, 2), mode=mode)
    yield case("pack", image, "NC4HW4")
    yield case("unpack", Data((-(-channels // 4), batch, height, across, 4)), "NC4HW4", size.image)


def _images(size: Size) -> Iterator[Row]:
    batch, channels, height, width = size.image
    image, half = Data(size.image), Data((batch, channels, height // 2, width // 2))
    rows = [
        case("max_pool2d", image, kernel_size=3, stride=2, padding=1),
        case("avg_pool2d", image, kernel_size=2, stride=2, padding=0),
        case("adaptive_avg_pool2d", image, output_size=1),
    ]
    for mode in ("nearest", "bilinear", "bicubic"):
        rows.append(
            replace(case(f"interpolate {mode}", half, scale_factor=2, mode=mode), written=math.prod(size.image))
        )
    yield from rows
    for row in rows:
        yield replace(row, name=f"{row.name}, channels last", channels_last=True, peers=False)
    corners = [(n, x, y) for n in range(batch) for x in (0, width // 2) for y in (0, height // 2)]
    quarters = np.array([(n, x, y, x + width // 2 - 1, y + height // 2 - 1) for n, x, y in corners], np.float32)
    yield case("roi_pool", image, quarters, output_size=height // 8)


def _products(size: Size) -> Iterator[Row]:
    side, shape, channels = size.square, size.feature_map, size.feature_map[1]
    square, heads = Data((side, side), -0.1, 0.1), Data(size.attention)
    yield case("matmul", square, square)
    yield case("linear", square, weight(side, side), per_channel(side))
    yield case("linear one row", Data((1, size.matrix[1])), weight(*size.matrix), per_channel(size.matrix[0]))
    yield case("scaled_dot_product_attention", heads, heads, heads)
    plain = conv("conv2d 3x3", shape, channels, 3)
    yield plain
    yield replace(plain, name="conv2d 3x3, channels first", channels_last=False, peers=False)
    yield replace(plain, name="conv2d 3x3 Winograd", kwargs=plain.kwargs | {"algorithm": "winograd"}, peers=False)
    yield conv("conv2d 1x1", shape, 4 * channels, 1)
    yield conv("conv2d depthwise", size.image, channels, 3, groups=channels)
    yield conv("conv2d from RGB", (shape[0], 3 if channels % 4 else 4, 4 * shape[2], 4 * shape[3]), 64, 7, stride=2)
    upward = Data(shape), weight(channels, channels, 4, 4), per_channel(channels)
    yield replace(
        case("conv_transpose2d", *upward, stride=2, padding=1), channels_last=True, written=4 * math.prod(shape)
    )


def op_rows() -> Iterator[Row]:
    for label, size in SIZES.items():
        yield from everyday_rows(label, size)
        for family in (_elementwise, _reductions, _movement, _images, _products):
            for row in family(size):
                dtypes = [row.dtype]
                if row.dtype == "float32" and row.op != "astype":
                    dtypes += ["float16", "int32"] if row.op in OF_INTEGERS.split() else ["float16"]
                repeat = row.name in REPEATS and label != "large"
                for dtype in dtypes:
                    yield replace(
                        row,
                        name=f"{row.name}, {label} {dtype}",
                        group="repeats" if repeat else "ops",
                        size=label,
                        dtype=dtype,
                        peers=row.peers and "float" in dtype and not repeat and row.op not in WITHOUT_PEERS.split(),
                    )
