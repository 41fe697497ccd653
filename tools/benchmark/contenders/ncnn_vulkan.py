"""ncnn on Vulkan. Python cannot hold its GPU arrays, so an op's time is what more copies of it add to a network."""

import math
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import ncnn
import numpy as np

from tools.benchmark.contenders.ncnn_graph import Graph
from tools.benchmark.contenders.trial import Settings, Trial, Unsupported, Variants, from_host, stream
from tools.benchmark.listing import listing_of
from tools.benchmark.row import Row, Tensor

# These overwrite their input, and would copy one that is shared. Their copies go in a chain.
IN_PLACE = """UnaryOp ReLU Clip HardSwish HardSigmoid Sigmoid Swish Softplus Erf GELU PReLU Scale BatchNorm Softmax
    LayerNorm RMSNorm"""


def describe() -> str:
    if not ncnn.get_gpu_count():
        raise Unsupported("no Vulkan device")
    return f"{ncnn.__version__} on {ncnn.get_gpu_info(ncnn.get_default_gpu_index()).device_name()}"


def variants(row: Row, settings: Settings) -> Variants:
    trial = partial(_model if row.is_model else _op, row)
    # Sums in float16 are quicker, but may miss the benchmark's limit on error.
    in_halves = {"float16 arithmetic": partial(trial, in_halves=True)} if row.dtype == "float16" else {}
    return {"Vulkan": trial, **in_halves}


def _load(graph: Graph, dtype: str, in_halves: bool) -> Any:
    net = ncnn.Net()
    net.opt.use_vulkan_compute, net.opt.num_threads = True, 1
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = dtype == "float16"
    net.opt.use_fp16_arithmetic = in_halves
    net.opt.use_bf16_packed = net.opt.use_bf16_storage = False
    if net.load_param_mem(graph.text()):
        raise RuntimeError("ncnn refused the network")
    weights = graph.weights()
    net.load_model_mem(weights)
    for layer in net.layers():
        if not layer.support_vulkan:
            raise Unsupported(f"{layer.type} would run on the CPU")
    # The network may point into the weights.
    return partial(_extract, net, weights)


def _extract(net: Any, _weights: bytes, name: str, **inputs: Tensor) -> Tensor:
    with net.create_extractor() as extractor:
        for blob, x in inputs.items():
            extractor.input(blob, ncnn.Mat(x))
        failed, result = extractor.extract(name)
    if failed:
        raise RuntimeError(f"ncnn returned error {failed}")
    return np.array(result)


def _model(row: Row, in_halves: bool = False) -> Trial:
    listing = listing_of(row)
    graph = Graph(listing.inputs[0].shape)
    source = graph.layer("Input", {}, shape=listing.inputs[0].shape[1:])
    result = listing.run(graph.op, [source])
    extract = _load(graph, row.dtype, in_halves)
    return from_host(lambda: np.stack([extract(result, **{source: image}) for image in listing.inputs[0]]))


def _one_image(row: Row, x: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """A batch as one image, which ncnn runs faster, and the function that parts the result into a batch again."""
    if x.ndim < 4:
        return x, lambda y: y
    batch, channels, height, width = x.shape
    if not row.op.startswith("conv"):
        return x.reshape(-1, height, width), lambda y: y.reshape(batch, channels, *y.shape[1:] or (1, 1))
    # The images are stacked, with enough zeros between them to serve as padding.
    stride, padding, kernel = row.kwargs["stride"], row.kwargs["padding"], row.operands[1].shape[-1]
    if row.op == "conv2d":
        pitch = math.ceil((height + padding) / stride) * stride
        step, rows = pitch // stride, (height + 2 * padding - kernel) // stride + 1
    else:
        pitch = height + 1
        step, rows = pitch * stride, (height - 1) * stride - 2 * padding + kernel
    spaced = np.pad(x.swapaxes(0, 1), ((0, 0), (0, 0), (0, pitch - height), (0, 0))).reshape(channels, -1, width)
    tall = spaced[:, : (batch - 1) * pitch + height]
    return tall, lambda y: np.stack([y[:, image * step : image * step + rows] for image in range(batch)])


def _op(row: Row, in_halves: bool = False) -> Trial:
    listing = listing_of(row)
    graph = Graph(listing.inputs[0].shape)
    graph.op(row.op)  # Refuses an unknown op before its operands are arranged.
    images, restorers = zip(*(_one_image(row, x) for x in listing.inputs), strict=True)
    sources, blank = [graph.constant(x) for x in images], graph.constant(np.zeros(1, np.float32))

    def branch(copies: int) -> str:
        """A one-element ticket that a layer which does nothing ties to the results. To read it is to run them."""
        ticket, inputs = blank, sources
        for copy in range(copies):
            result = listing.run(graph.op, inputs)
            if graph.layers[-1].kind in IN_PLACE.split() and copy < copies - 1:
                inputs = [result]
            else:
                ticket = graph.layer("Noop", {}, ticket, result)
        return ticket

    extra = 8 if row.is_large else 32
    checked, short, long = listing.run(graph.op, sources), branch(1), branch(1 + extra)
    extract = _load(graph, row.dtype, in_halves)
    run_short, run_long = stream(partial(extract, short)), stream(partial(extract, long))
    output = restorers[0](extract(checked))
    run_long(1)
    return Trial(lambda count: run_long(count) - run_short(count), output, extra, stretch=0.5, pick=statistics.median)
