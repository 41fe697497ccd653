"""wgpuops, through its public interface: eager, compiled, and compiled with tuning."""

import itertools
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from importlib.metadata import version
from typing import Any

import numpy as np

import wgpuops as wo
from tools.benchmark import networks
from tools.benchmark.contenders.trial import (
    Settings,
    Trial,
    Variants,
    copies_per_graph,
    from_host,
    onnx_inputs,
    onnx_path,
    stream,
)
from tools.benchmark.row import ONNX_FILE, Data, Row, values

# These give views, which cost nothing until they are copied.
VIEWS = ("transpose", "reshape", "broadcast_to")
WEIGHT_COPIES = 4
# The copies of an op in one compiled call keep their results within this, as one result reused would stay in cache.
RESULTS_BYTES = 26 << 20


def describe() -> str:
    return f"{version('wgpuops')} with wgpu {version('wgpu')} on {wo.current_device().name}"


def variants(row: Row, settings: Settings) -> Variants:
    found: Variants = {} if row.is_model else {"eager": partial(_eager, row)}
    compiled = partial(_model, row, settings) if row.is_model else partial(_compiled, row)
    found["compiled"] = partial(compiled, tune=False)
    if settings.tune and (row.tune or row.op == ONNX_FILE):
        found["tuned"] = partial(compiled, tune=True)
    return found


@lru_cache(maxsize=6)
def _upload(data: Data, channels_last: bool) -> Any:
    return wo.array(np.ascontiguousarray(values(data).transpose(0, 2, 3, 1)) if channels_last else values(data))


def _inputs(row: Row) -> list[Any]:
    return [_upload(data, row.channels_last) for data in row.operands if not data.constant]


def _constants(row: Row) -> list[dict[Data, Any]]:
    """One set, or several to take turns between."""

    def upload(data: Data) -> Any:
        return wo.quantize(values(data), bits=row.bits) if row.bits else wo.array(values(data))

    sets = WEIGHT_COPIES if row.bits else 1
    return [{data: upload(data) for data in row.operands if data.constant} for _ in range(sets)]


def _bind(row: Row, constants: dict[Data, Any], inputs: Sequence[Any]) -> Callable[[], Any]:
    """The bare call, so that arranging its arguments stays off the clock."""
    rest = (x.transpose(0, 3, 1, 2) if row.channels_last else x for x in inputs)
    operands = [constants[data] if data.constant else next(rest) for data in row.operands]
    call = partial(getattr(wo, row.op), *row.arguments(operands), **row.kwargs)
    return (lambda: wo.copy(call())) if row.op in VIEWS else call


def _eager(row: Row) -> Trial:
    calls = [_bind(row, constants, _inputs(row)) for constants in _constants(row)]
    outputs, turns = [call() for call in calls], itertools.cycle(calls)
    return Trial(stream(lambda: next(turns)(), wo.current_device().wait), outputs[0].numpy())


def _compiled(row: Row, tune: bool) -> Trial:
    inputs, sets = _inputs(row), _constants(row)

    def once(constants: dict[Data, Any], *operands: Any) -> Any:
        y = _bind(row, constants, operands)()
        return y.transpose(0, 2, 3, 1) if row.channels_last else y

    def chain(x: Any) -> list[Any]:
        results = list(itertools.accumulate(range(copies), lambda y, _: once(sets[0], y), initial=x))
        return [results[1], results[-1]]

    def side_by_side(*operands: Any) -> list[Any]:
        # Each copy has arguments of its own, or the compiler would merge them.
        return [once(sets[copy % len(sets)], *operands[copy::copies]) for copy in range(copies)]

    example = once(sets[0], *inputs)
    # Independent copies run at once, and would share a large input's one trip from memory.
    fitting = RESULTS_BYTES // (example.size * example.dtype.itemsize) if row.operand_bytes <= 32 << 20 else 0
    if row.op == "conv2d" and example.shape == inputs[0].shape and fitting:
        copies = copies_per_graph(row)
        compiled = wo.compile(chain, tune=tune)
    else:
        copies = max(len(sets), min(copies_per_graph(row), fitting))
        compiled = wo.compile(side_by_side, tune=tune)
        inputs = [x for x in inputs for _ in range(copies)]
    if len(compiled.prepare(tuple(inputs), {})[0].launches) < copies:
        raise RuntimeError("the compiler merged the copies of the op, so a share of their time would flatter it")
    call = partial(compiled, *inputs)
    output = call()[0].numpy()
    output = output.transpose(0, 3, 1, 2) if row.channels_last else output
    return Trial(stream(call, wo.current_device().wait), output, copies)


def _model(row: Row, settings: Settings, tune: bool) -> Trial:
    if row.op == ONNX_FILE:
        model = wo.compile(wo.load_onnx(onnx_path(row.args[0], settings.scratch)), tune=tune)
        inputs = onnx_inputs(row.args[0]).values()
        return from_host(lambda: model(*inputs)[0].numpy())
    model = wo.compile(partial(networks.forward(row.op), networks.random_weights(row.op)), tune=tune)
    x = values(row.operands[0])
    return from_host(lambda: model(x).numpy())
