"""Bad input raises before any GPU work, naming the op and the values."""

import inspect

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wgpuops as wo
from support.calls import Call, f32, i32, sample
from support.every_op import every_op
from support.lowering import lower

X, IMAGE, KERNEL = sample((2, 3)), sample((1, 4, 5, 5)), sample((6, 4, 3, 3))
ATTENTION = "scaled_dot_product_attention"

# Each call, and the values that its message must hold.
REFUSALS = [
    (Call("array", np.array([2**31]), np.int32), "2147483648"),
    (Call("array", X, np.complex64), "complex64"),
    (Call("full", (2, -1), 0), "-1"),
    (Call("full", 2, 300, np.uint8), "300"),
    (Call("add", X, sample((4,))), "(2, 3)", "(4,)"),
    (Call("add", i32(1), 2**31), "2147483648"),
    (Call("add", X.astype(np.uint8), -1), "uint8"),
    (Call("where", X > 0, X, sample((5,))), "(5,)"),
    (Call("gelu", X, approximate="fast"), "fast"),
    (Call("leaky_relu", X, "steep"), "steep"),
    (Call("prelu", IMAGE, sample((3,))), "(3,)"),
    (Call("scale", IMAGE, sample((5,))), "(5,)"),
    (Call("batch_norm", IMAGE, sample((4,)), sample((5,))), "(5,)"),
    (Call("sum", X, 2), "2", "(2, 3)"),
    (Call("sum", X, (0, -2)), "(0, -2)"),
    (Call("sum", X, 0.5), "0.5"),
    (Call("sum", X, True), "axis", "True"),
    (Call("avg_pool2d", IMAGE, 3, 2, 1, 2), "ceil_mode", "2"),
    (Call("interpolate", IMAGE, 3, mode="bilinear", align_corners=X), "align_corners"),
    (Call("interpolate", IMAGE, scale_factor=((1,), 2)), "scale_factor", "(1,)"),
    (Call("max", sample((2, 0)), 1), "(2, 0)"),
    (Call("argmax", sample((0,))), "(0,)"),
    (Call("matmul", X, sample((4, 2))), "(2, 3)", "(4, 2)"),
    (Call("matmul", sample((2, 2, 2)), sample((3, 2, 2))), "2", "3"),
    (Call("matmul", X, 2.0), "()"),
    (Call("linear", X, sample((5, 4))), "(2, 3)", "(5, 4)"),
    (Call("linear", X, sample((5, 3)), sample((4,))), "(4,)"),
    (Call("reshape", X, (4, -1)), "(2, 3)", "(4, -1)"),
    (Call("transpose", X, (0, 0)), "(0, 0)"),
    (Call("broadcast_to", X, (3,)), "(2, 3)", "(3,)"),
    (Call("concatenate", [X, sample((2, 4))]), "(2, 3)", "(2, 4)"),
    (Call("concatenate", []),),
    (Call("take", X, i32(3), axis=1), "3"),
    (Call("take", X, f32(1)), "float32"),
    (Call("conv2d", X, KERNEL), "(2, 3)"),
    (Call("conv2d", IMAGE, sample((6, 3, 3, 3))), "(6, 3, 3, 3)"),
    (Call("conv2d", IMAGE, sample((5, 2, 3, 3)), groups=2), "5", "2"),
    (Call("conv2d", IMAGE, KERNEL, sample((5,))), "(5,)"),
    (Call("conv2d", IMAGE, KERNEL, stride=0), "stride", "0"),
    (Call("conv2d", IMAGE, KERNEL, padding=-1), "padding", "-1"),
    (Call("conv2d", IMAGE, KERNEL, padding="full"), "full"),
    (Call("conv2d", IMAGE, KERNEL, dilation=3), "5"),
    (Call("conv2d", IMAGE, KERNEL, stride=2, algorithm="winograd"), "stride"),
    (Call("conv2d", IMAGE, KERNEL, algorithm="fft"), "fft"),
    (Call("conv2d", IMAGE.astype(np.int32), KERNEL), "int32"),
    (Call("conv_transpose2d", IMAGE, KERNEL), "(6, 4, 3, 3)"),
    (Call("conv_transpose2d", IMAGE, KERNEL[:4], stride=2, output_padding=2), "output_padding", "2"),
    (Call("conv_transpose2d", IMAGE, KERNEL[:4], padding=4), "4"),
    (Call("max_pool2d", IMAGE, 7), "7"),
    (Call("max_pool2d", IMAGE, 2, padding=2), "padding", "2"),
    (Call("avg_pool2d", IMAGE, 2, divisor_override=0), "divisor_override", "0"),
    (Call("adaptive_avg_pool2d", IMAGE, -1), "-1"),
    (Call("roi_pool", IMAGE, sample((2, 4)), 2), "(2, 4)"),
    (Call("roi_pool", IMAGE, f32([7, 0, 0, 1, 1]), 2), "7"),
    (Call("interpolate", IMAGE), "size", "scale_factor"),
    (Call("interpolate", IMAGE, 3, 2.0), "size", "scale_factor"),
    (Call("interpolate", IMAGE, scale_factor=float("nan")), "nan"),
    (Call("interpolate", IMAGE, 3, mode="lanczos"), "lanczos"),
    (Call("interpolate", IMAGE, 3, mode="nearest", align_corners=True), "align_corners"),
    (Call("pad", X, (1, 2, 3)), "(1, 2, 3)"),
    (Call("pad", X, (3, 0), "reflect"), "3"),
    (Call("pad", X, (-2, -2)), "-2"),
    (Call("pad", IMAGE, (1, 1), value=f32(1, 2)), "(2,)"),
    (Call("softmax", X, 2), "2", "(2, 3)"),
    (Call("softmax", i32(1, 2)), "int32"),
    (Call("layer_norm", X, (2,)), "(2,)", "(2, 3)"),
    (Call("rms_norm", X, (3,), sample((4,))), "(4,)"),
    (Call(ATTENTION, X, sample((2, 4)), X), "(2, 3)", "(2, 4)"),
    (Call(ATTENTION, X, X, X, attn_mask=sample((3, 3))), "(3, 3)"),
    (Call("quantize", X, bits=3), "3"),
    (Call("quantize", X, block_size=0), "block_size", "0"),
    (Call("quantize", f32([1, np.nan])),),
    (Call("Quantized", i32([8, 0]), f32([1]), bits=4), "8"),
    (Call("Quantized", i32([1, 0]), f32([1], [2])), "(2, 1)"),
    (Call("pack", IMAGE, "NHWC"), "NHWC"),
    (Call("pack", X, "NC4HW4"), "(2, 3)"),
    (Call("unpack", sample((1, 1, 5, 5, 4)), "NC4HW4", (1, 9, 5, 5)), "(1, 9, 5, 5)"),
]


@pytest.mark.parametrize("refusal", REFUSALS, ids=lambda refusal: repr(refusal[0]))
def test_refusal(refusal, monkeypatch):
    call, *values = refusal
    for work in ("upload", "allocate", "run"):
        monkeypatch.setattr(wo.current_device(), work, lambda *_: pytest.fail("the GPU was used before the check"))
    with pytest.raises((ValueError, TypeError)) as raised:
        call.apply(getattr(wo, call.op))
    message = str(raised.value)
    assert message.startswith(f"{call.op}:") and all(value in message for value in values), message


@pytest.mark.parametrize(
    "key", [2, (0, 0, 0), (..., ...), 1.5, [0.5], [0, 2], [True], ([0, 1], [0, 1, 2]), np.s_[::0]], ids=repr
)
def test_a_bad_index(key):
    with pytest.raises((IndexError, TypeError, ValueError)):
        wo.array(X)[key]


WITH_OPTIONS = [call for call in every_op().values() if len(call.args) + len(call.kwargs) > 1]
MISTAKES = [None, "same", -1, 0, 7, 2**31, 2**70, 0.5, np.nan, np.inf, True, (), (0, 0), [1, 2, 3], ((1,), None), {}]
MISTAKES += [
    sample(shape, dtype) for shape in [(), (0,), (2, 0, 3, 3), (4,), (2, 12)] for dtype in (np.float32, np.int8)
]


@settings(max_examples=40 * settings().max_examples)
@given(st.sampled_from(WITH_OPTIONS), st.sampled_from(MISTAKES), st.data())
def test_any_mistaken_argument_is_accepted_or_refused_by_name(call, mistake, data):
    signature = inspect.signature(getattr(wo, call.op))
    bound = signature.bind(*call.args, **call.kwargs)
    parameter = data.draw(st.sampled_from(list(signature.parameters.values())))
    bound.arguments[parameter.name] = (mistake,) if parameter.kind is parameter.VAR_POSITIONAL else mistake
    bound.apply_defaults()
    try:
        lower(Call(call.op, *bound.args, **bound.kwargs))
    except (ValueError, TypeError, wo.DeviceError) as error:
        assert str(error).startswith(f"{call.op}:"), error
