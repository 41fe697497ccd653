"""Arrays larger than one binding, on a device whose bindings are tiny."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wgpuops as wo
from support.calls import Call, assert_close, i32, sample
from support.every_op import FAMILIES
from support.running import check, check_drawn, checked_device

BINDING_BYTES = 16_384
ROWS, IMAGES = sample((301, 100)), sample((13, 8, 10, 11))
CALLS = [
    Call("add", ROWS, sample((100,))),
    Call("less", ROWS.astype(np.float16), 0.5),
    Call("copy", ROWS),
    Call("concatenate", [ROWS, ROWS[:, :7]], axis=1),
    Call("take", ROWS, i32(300, 0, -150, 7), axis=0),
    *(Call(op, ROWS, axis) for op in ("sum", "argmax") for axis in (None, 0, 1)),
    Call("mean", sample((3, 20_001)), 1),
    Call("softmax", ROWS),
    Call("softmax", ROWS, 0),
    Call("layer_norm", ROWS, 100, sample((100,))),
    Call("matmul", ROWS, sample((100, 70))),
    Call("matmul", sample((3, 9000)), sample((9000, 2))),
    Call("linear", sample((1, 100)), ROWS, sample((301,))),
    Call("scaled_dot_product_attention", *(sample((12, 40, 16), seed=seed) for seed in range(3))),
    Call("conv2d", IMAGES, sample((8, 8, 3, 3)), padding=1),
    Call("conv2d", IMAGES, sample((8, 8, 3, 3)), padding=1, algorithm="winograd"),
    Call("conv2d", IMAGES, sample((8, 1, 3, 3)), groups=8),
    Call("conv2d", sample((1, 32, 4, 4)), sample((48, 32, 3, 3))),
    Call("conv_transpose2d", IMAGES, sample((8, 2, 2, 2)), stride=2),
    Call("max_pool2d", IMAGES, 2),
    Call("interpolate", IMAGES, scale_factor=1.5, mode="bilinear"),
    Call("pad", IMAGES, (1, 2, 2, 1), mode="reflect"),
]


@pytest.fixture(autouse=True)
def tiny_bindings():
    with wo.use(checked_device(max_binding_bytes=BINDING_BYTES, binding_alignment=256)):
        yield


@pytest.mark.parametrize("layout", ["dense", "transposed"])
@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_in_windows(call, layout):
    assert max(x.nbytes for x in call.arrays) > BINDING_BYTES
    check(call, layout)


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=settings().max_examples // 5)
@given(data=st.data())
def test_any_call_is_right_or_names_the_limit(family, data):
    try:
        check_drawn(data, FAMILIES[family], max_binding_bytes=2048, binding_alignment=256, max_work=100_000)
    except wo.DeviceError as error:
        assert "2,048" in str(error)


@pytest.mark.parametrize("rows", [1, 9])
def test_a_quantised_weight_in_windows(rows):
    x, weight = sample((rows, 128)), wo.quantize(sample((300, 128)))
    assert_close(wo.linear(x, weight), Call("linear", x, weight.dequantize().numpy()).expected())


@pytest.mark.parametrize(
    "call",
    [
        Call("softmax", sample((2, 20_000))),
        Call("layer_norm", sample((2, 20_000)), 20_000),
        Call("conv2d", sample((1, 4, 100, 100)), sample((4, 4, 3, 3))),
    ],
    ids=repr,
)
def test_one_step_larger_than_a_binding_works_or_names_the_limit(call):
    try:
        check(call)
    except wo.DeviceError as error:
        assert error.args[0].startswith(call.op) and f"{BINDING_BYTES:,}" in str(error)


PLANES = sample((1, 2, 101, 60))


@pytest.mark.parametrize("layout", ["dense", "channels last"])
@pytest.mark.parametrize(
    "call",
    [
        Call("interpolate", PLANES, 7),
        Call("interpolate", PLANES, (230, 64), mode="bicubic"),
        Call("interpolate", PLANES, scale_factor=0.7, mode="nearest-exact"),
        Call("interpolate", PLANES, (120, 8), mode="bilinear", source_scale=(-1.5, 1), source_offset=(130.25, 0)),
        Call("adaptive_avg_pool2d", PLANES, 7),
    ],
    ids=repr,
)
def test_one_channel_larger_than_a_binding_goes_in_bands(call, layout):
    check(call, layout)


def test_an_array_larger_than_a_buffer_names_its_size_and_the_limit():
    limit = wo.current_device().capabilities.max_buffer_bytes
    with pytest.raises(wo.DeviceError, match=f"{4 * limit:,}.*{limit:,}"):
        wo.zeros(limit)
