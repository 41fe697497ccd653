"""PyTorch on CUDA: the vendor's ceiling. CUDA graphs, cuDNN's search, TF32 off, and the better layout."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from tools.benchmark.contenders.trial import (
    Settings,
    Trial,
    Unsupported,
    Variants,
    from_host,
    onnx_inputs,
    stream,
)
from tools.benchmark.listing import listing_of
from tools.benchmark.row import ONNX_FILE, Row, Tensor

DEVICE = "cuda"
# cuDNN's search takes all the free memory that it can use, and would leave none for the other processes.
MOST_BYTES = 10 << 30
torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.benchmark = True

RENAMED: dict[str, Callable[..., Any]] = {
    "equal": torch.eq,
    "mod": torch.remainder,
    "power": torch.pow,
    "min": torch.amin,
    "max": torch.amax,
    "copy": torch.clone,
    "squared_difference": partial(functional.mse_loss, reduction="none"),
    "astype": lambda x, dtype: x.to(getattr(torch, dtype)),
    "scale": lambda x, scale, bias: torch.addcmul(bias[:, None, None], x, scale[:, None, None]),
    "transpose": lambda x, axes: x.permute(axes).contiguous(),
    "reshape": lambda x, shape: x.reshape(shape).clone(),
    "broadcast_to": lambda x, shape: x.broadcast_to(shape).contiguous(),
    "argsort": partial(torch.argsort, stable=True),
    "take": lambda x, indices, axis: x.index_select(axis, indices),
}


def describe() -> str:
    if not torch.cuda.is_available():
        raise Unsupported("no CUDA device")
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction(min(MOST_BYTES / total, 1.0))
    return f"{torch.__version__} on {torch.cuda.get_device_name()}"


def held_bytes() -> int:
    return int(torch.cuda.memory_reserved())


def release() -> None:
    torch.cuda.empty_cache()


def variants(row: Row, settings: Settings) -> Variants:
    if row.op == ONNX_FILE:
        return {"graph": partial(_module, row.args[0])}
    found: Variants = {"graph": partial(_listed, row, torch.contiguous_format)}
    if row.channels_last or row.is_model:
        found["graph, channels last"] = partial(_listed, row, torch.channels_last)
    return found


def _capture(call: Callable[[], Any]) -> tuple[Callable[[], None], Any]:
    """A function that replays the call, and the tensor that it fills."""
    graph = torch.cuda.CUDAGraph()
    call()
    with torch.cuda.graph(graph):
        result = call()
    graph.replay()
    # The graph holds only addresses, so `call` must keep its tensors alive.
    return partial(lambda _: graph.replay(), call), result


def _from_host(replay: Callable[[], None], arrays: list[Tensor], inputs: list[Any], result: Any) -> Trial:
    def call() -> Any:
        for tensor, array in zip(inputs, arrays, strict=True):
            tensor.copy_(torch.from_numpy(array), non_blocking=True)
        replay()
        return result.cpu().numpy()

    return from_host(call)


@torch.no_grad()
def _listed(row: Row, layout: torch.memory_format) -> Trial:
    listing, constants = listing_of(row), {}

    def upload(array: Tensor) -> Any:
        tensor = torch.from_numpy(array).to(DEVICE)
        return tensor.contiguous(memory_format=layout) if array.ndim == 4 else tensor

    def resident(arg: Any) -> Any:
        if isinstance(arg, np.ndarray) and id(arg) not in constants:
            constants[id(arg)] = upload(arg)
        return constants.get(id(arg), arg)

    def op(name: str) -> Callable[..., Any]:
        function = RENAMED.get(name) or getattr(functional, name, None) or getattr(torch, name, None)
        if function is None:
            raise Unsupported(name)
        return lambda *args, **kwargs: function(*map(resident, args), **kwargs)

    # A model's input arrives from the host in C order, and changes layout on the GPU.
    inputs = [upload(x).contiguous() if row.is_model else upload(x) for x in listing.inputs]
    replay, result = _capture(partial(listing.run, op, inputs))
    if row.is_model:
        return _from_host(replay, listing.inputs, inputs, result)
    return Trial(stream(replay, torch.cuda.synchronize), result.cpu().numpy())


@torch.no_grad()
def _module(name: str) -> Trial:
    from tools.benchmark.onnx_models import build

    arrays = list(onnx_inputs(name).values())
    inputs = [torch.from_numpy(array).to(DEVICE) for array in arrays]
    replay, result = _capture(partial(build(name).to(DEVICE), *inputs))
    return _from_host(replay, arrays, inputs, result)
