"""onnxruntime-web on WebGPU, with and without graph capture."""

from functools import partial

from tools.benchmark.contenders.in_node import describe_dawn, trial_of, version_of
from tools.benchmark.contenders.onnx_graph import onnx_model
from tools.benchmark.contenders.trial import Settings, Variants, onnx_inputs, onnx_path
from tools.benchmark.listing import listing_of
from tools.benchmark.row import ONNX_FILE, Row


def describe() -> str:
    return f"{version_of('onnxruntime-web')} with {describe_dawn()}"


def variants(row: Row, settings: Settings) -> Variants:
    if row.op == ONNX_FILE:
        path, inputs = onnx_path(row.args[0], settings.scratch), onnx_inputs(row.args[0])
    else:
        listing = listing_of(row)
        path, inputs = onnx_path(row.name, settings.scratch), {"input0": listing.inputs[0]}
        path.write_bytes(onnx_model(listing).SerializeToString())
    start = partial(trial_of, "ort_web.js", inputs, model=path)
    return {"plain": partial(start, capture=False), "captured": partial(start, capture=True)}
