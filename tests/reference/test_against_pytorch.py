"""The definitions agree with PyTorch, which runs in float64 wherever that does not change what the op means."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from support import elementwise_cases as sweeps
from support import everyday_strategies
from support.backends import require_module
from support.calls import Call, f32, sample
from support.every_op import FAMILIES
from support.image_strategies import roi_pools
from wgpuops.reference import max_error

torch = require_module("torch")
torchvision = require_module("torchvision")
F = torch.nn.functional


def is_uneven(padding):
    return np.ndim(padding) == 2


def conv2d(x, weight, bias, stride, padding, dilation, groups, algorithm):
    if is_uneven(padding):
        x, padding = F.pad(x, (*padding[1], *padding[0])), 0
    return F.conv2d(x, weight, bias, stride, padding, dilation, groups)


def conv_transpose2d(x, weight, bias, stride, padding, *others):
    if is_uneven(padding):
        return F.pad(conv_transpose2d(x, weight, bias, stride, 0, *others), [-p for p in (*padding[1], *padding[0])])
    return F.conv_transpose2d(x, weight, bias, stride, padding, *others)


def pad(x, widths, mode, value):
    if mode == "constant":
        return F.pad(x, widths, mode, value)
    for i in range(len(widths) // 2):  # PyTorch pads only some axes in these modes, so go one at a time.
        rows = x.movedim(-1 - i, -1)
        padded = F.pad(rows.reshape(1, -1, rows.shape[-1]).double(), widths[2 * i : 2 * i + 2], mode)
        x = padded.reshape(*rows.shape[:-1], -1).movedim(-1, -1 - i)
    return x


def interpolate(x, mode, **options):
    return F.interpolate(x.float() if mode.startswith("nearest") else x, mode=mode, **options)


def reduction(function):
    def reduce(x, axis, keepdims):
        for dim in sorted(np.atleast_1d(range(x.ndim) if axis is None else axis) % x.ndim, reverse=True):
            x = function(x, int(dim), keepdims)
        return x

    return reduce


SPELLED_DIFFERENTLY = {
    "equal": torch.eq,
    "mod": torch.remainder,
    "power": torch.pow,
    "clip": lambda x, low, high: torch.minimum(torch.maximum(x, low), high),
    "squared_difference": lambda x, y: (x - y) ** 2,
    "scale": lambda x, scale, bias: (x.movedim(1, -1) * scale + (0 if bias is None else bias)).movedim(-1, 1),
    "sum": reduction(lambda x, dim, keep: torch.sum(x, dim, keep)),
    "prod": reduction(lambda x, dim, keep: torch.prod(x, dim, keep)),
    "mean": reduction(lambda x, dim, keep: torch.mean(x.double(), dim, keep)),
    "min": reduction(torch.amin),
    "max": reduction(torch.amax),
    "argmax": lambda x, axis, keepdims: torch.argmax(x, axis, keepdims),
    "rms_norm": lambda *args, eps=None: F.rms_norm(*args, eps=eps or torch.finfo(torch.float32).eps),
    "roi_pool": lambda x, boxes, *args: torchvision.ops.roi_pool(x.float(), boxes.float(), *args),
    "roi_align": torchvision.ops.roi_align,
    "nms": torchvision.ops.nms,
    "grid_sample": lambda x, grid, mode, *args: F.grid_sample(
        *(each.float() if mode == "nearest" else each for each in (x, grid)), mode, *args
    ),
    **{function.__name__: function for function in (conv2d, conv_transpose2d, pad, interpolate)},
}


def assert_agrees(call):
    function = SPELLED_DIFFERENTLY.get(call.op) or getattr(F, call.op, None) or getattr(torch, call.op)
    in_torch = call.map_arrays(lambda x: torch.tensor(x.astype(np.float64) if x.dtype.kind == "f" else x))
    # The definition rounds a box's corners to float32, as torchvision does for float32 images.
    limit = 1e-4 if call.op == "roi_align" else 1e-9
    assert max_error(call.expected(), in_torch.apply(function).numpy(), elementwise=True) < limit, call


@pytest.mark.parametrize(("op", "options"), [(op, {}) for op in sweeps.UNARY] + sweeps.ACTIVATIONS_WITH_OPTIONS)
def test_unary(op, options):
    assert_agrees(sweeps.unary_sweep(op, np.float32, **options))
    if op != "sign":  # NumPy's sign keeps NaN; PyTorch's gives 0.
        assert_agrees(Call(op, f32(np.nan, 0, 1, -1, 2, -2), **options))


@pytest.mark.parametrize("op", sweeps.BINARY)
def test_binary(op):
    assert_agrees(sweeps.binary_sweep(op, np.float32))


@pytest.mark.parametrize("op", ["add", "multiply", "floor_divide", "mod", "power", "squared_difference"])
def test_integers(op):
    assert_agrees(sweeps.all_pairs(op, sweeps.INTEGERS, np.array([1, 2, -2, 3, -5, 31], np.int32)))


# Movements are defined by NumPy itself, and PyTorch has no packing.
IN_PYTORCH = {name: calls for name, calls in FAMILIES.items() if name not in ("movement", "pack")}
# torchvision's float32 bin edges are exact for these counts.
IN_PYTORCH["roi_pool"] = roi_pools(bins=st.sampled_from([2, 1, 4, 8]))
IN_PYTORCH |= everyday_strategies.IN_PYTORCH


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("family", IN_PYTORCH)
@settings(max_examples=2 * settings().max_examples)
@given(data=st.data())
def test_family(family, data):
    call = data.draw(IN_PYTORCH[family])
    assume(not (call.op in ("max_pool2d", "avg_pool2d") and is_uneven(call.args[3])))
    # PyTorch 2.11's antialiasing repeats the first row of a result that is one pixel wide.
    assume(not (call.kwargs.get("antialias") and torch.__version__ < "2.12" and call.expected().shape[-1] == 1))
    assert_agrees(call)


def test_attention_with_shared_heads_and_a_fully_masked_row():
    mask = np.tri(5, 6, -1, dtype=bool)
    operands = sample((2, 6, 5, 4)), sample((2, 2, 6, 4)), sample((2, 2, 6, 3))
    assert_agrees(Call("scaled_dot_product_attention", *operands, attn_mask=mask, enable_gqa=True))


def test_nan_passes_through_pooling():
    x = sample((1, 1, 4, 4))
    x[0, 0, 1, 2] = np.nan
    assert_agrees(Call("max_pool2d", x, 2))
    assert_agrees(Call("avg_pool2d", x, 2))
