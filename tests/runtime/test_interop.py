import numpy as np
import pytest
import wgpu
from numpy.testing import assert_allclose, assert_array_equal

import wgpuops as wo
from support.backends import require_module
from wgpuops.runtime.selection import reopen

X = np.linspace(0.5, 3, 12, dtype=np.float32).reshape(3, 4)
USAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST

ON_THE_GPU = [
    np.exp,
    np.abs,
    np.rint,
    lambda x: np.remainder(x, 2),
    lambda x: X + x,
    lambda x: np.float32(2) * x,
    lambda x: X.T @ x,
    lambda x: X[0] < x,
    np.add.reduce,
    lambda x: np.maximum.reduce(x, axis=None, keepdims=True),
    np.sum,
    lambda x: np.mean(x, 1, keepdims=True),
    lambda x: np.amax(x, axis=0),
    lambda x: np.argmax(x, axis=1),
    lambda x: np.clip(x, 1, 2),
    lambda x: np.clip(x, a_min=None, a_max=2),
    lambda x: np.where(x > 1, x, X * 2),
    lambda x: np.reshape(x, (2, 6)),
    np.transpose,
    lambda x: np.broadcast_to(x, (2, 3, 4)),
    lambda x: np.sum(x, dtype=None, out=None),
    lambda x: np.cumsum(x, 1),
    lambda x: np.stack([x, X]) + np.stack([x, x], axis=-3),
    lambda x: np.expand_dims(x, (0, 2)).squeeze(0),
    lambda x: np.moveaxis(x[None].swapaxes(0, 2), 1, -1).flatten(),
    lambda x: np.flip(x) - np.flip(x, axis=1),
    lambda x: np.split(x, 2, axis=-1)[1] + np.split(x, [1, -1], 1)[1],
    lambda x: np.zeros_like(x) - np.ones_like(x, np.int32),
]
REFUSED = [
    np.median,
    np.cbrt,
    np.linalg.inv,
    np.maximum.accumulate,
    lambda x: np.sum(x, 0, np.float64),
    lambda x: np.reshape(x, (2, 6), order="F"),
    lambda x: np.round(x, 2),
    lambda x: np.add(x, 1, out=np.empty_like(X)),
    lambda x: np.add(x, 1, where=X > 1),
]


@pytest.mark.parametrize("function", ON_THE_GPU)
def test_numpy_functions_run_on_the_gpu(function):
    result = function(wo.array(X))
    assert isinstance(result, wo.Array)
    assert result.shape == np.shape(function(X))
    assert_allclose(result.numpy(), function(X), rtol=1e-5)


@pytest.mark.parametrize("function", REFUSED)
def test_other_numpy_functions_raise_rather_than_copy(function):
    with pytest.raises(TypeError, match=r"does not run on the GPU; call \.numpy\(\)"):
        function(wo.array(X))


def test_numpy_reads_shapes_and_converts_on_request():
    x = wo.array(X)
    assert (np.shape(x), np.ndim(x), np.size(x), np.size(x, axis=1)) == ((3, 4), 2, 12, 4)
    assert_array_equal(np.asarray(x), X)


def test_torch_tensors_and_parameters_are_inputs():
    torch = require_module("torch")
    layer, x = torch.nn.Linear(4, 5), torch.from_numpy(X)
    expected = layer(x).detach().numpy()
    assert_allclose(wo.linear(x, layer.weight, layer.bias).numpy(), expected, atol=1e-5)
    assert_allclose(wo.compile(wo.linear)(x, layer.weight, layer.bias).numpy(), expected, atol=1e-5)
    assert_array_equal(wo.array(x.bfloat16()).numpy(), x.bfloat16().float().numpy(), strict=True)
    assert_array_equal((wo.array(x.T) + x.T).numpy(), 2 * X.T)


def test_other_code_reads_and_writes_an_arrays_buffer():
    x = wo.array(X) * 2
    queue, buffer = x.device.wgpu.queue, wo.to_buffer(x)
    assert_array_equal(np.frombuffer(queue.read_buffer(buffer, 0, X.nbytes), np.float32), 2 * X.ravel())
    before = x + 1
    queue.write_buffer(buffer, 0, X)
    assert_array_equal(before.numpy(), 2 * X + 1)
    assert_array_equal((x + 1).numpy(), X + 1)


def test_sharing_an_array_leaves_its_views_and_compiled_constants_alone():
    x = wo.array(X).T
    view, compiled = x[1], wo.compile(lambda y: x + y)
    compiled(X.T)
    buffer = wo.to_buffer(x)
    assert bytes(x.device.wgpu.queue.read_buffer(buffer, 0, X.nbytes)) == X.T.tobytes()
    x.device.wgpu.queue.write_buffer(buffer, 0, 0 * X)
    assert not x.numpy().any()
    assert_array_equal(view.numpy(), X[:, 1])
    assert_array_equal(compiled(X.T).numpy(), 2 * X.T)


def test_a_lent_buffer_is_not_reused_after_its_array_is_gone():
    buffer = wo.to_buffer(wo.array(X))
    others = [wo.array(-X) + 1 for _ in range(300)]
    others[-1].numpy()
    assert bytes(wo.current_device().wgpu.queue.read_buffer(buffer, 0, X.nbytes)) == X.tobytes()


def test_ops_run_on_a_foreign_device_and_buffer_of_any_size():
    foreign = wo.current_device().wgpu.adapter.request_device_sync()
    points = np.arange(15, dtype=np.float32).reshape(5, 3)
    buffer = foreign.create_buffer_with_data(data=points, usage=USAGE)
    with wo.use(foreign) as device:
        x = wo.from_buffer(buffer, (5, 3))
        assert device.wgpu is foreign
        assert_array_equal(wo.from_buffer(buffer, (3,), offset=48).numpy(), points[4])
    for values in (points, points[::-1].copy()):
        foreign.queue.write_buffer(buffer, 0, values)
        assert_array_equal((x @ x.T).numpy(), values @ values.T)
        assert_array_equal((x + 1).sum(0).numpy(), (values + 1).sum(0))


def test_shared_weights_are_repacked_after_other_code_changes_them():
    x, weight = np.ones((1, 4, 5, 5), np.float32), wo.array(np.ones((4, 4, 3, 3), np.float32))
    assert wo.conv2d(x, weight).numpy().max() == 36
    buffer = wo.to_buffer(weight)
    for value in (2, 3):
        weight.device.wgpu.queue.write_buffer(buffer, 0, np.full(144, value, np.float32))
        assert wo.conv2d(x, weight).numpy().max() == 36 * value


def test_a_destroyed_buffer_raises_and_harms_nothing_else():
    buffer = wo.current_device().wgpu.create_buffer_with_data(data=X, usage=USAGE)
    x = wo.from_buffer(buffer, X.shape)
    earlier = x + 1
    buffer.destroy()
    waiting = wo.array(X) * 3
    for use in (lambda: x + 1, x.numpy):
        with pytest.raises(wo.DeviceError, match="destroyed"):
            use()
    assert_array_equal(earlier.numpy(), X + 1)
    assert_array_equal(waiting.numpy(), X * 3)


def test_unfit_buffers_and_arrays_are_refused():
    gpu = wo.current_device().wgpu
    buffer = gpu.create_buffer(size=48, usage=USAGE)
    for call, error, message in [
        (lambda: wo.from_buffer(buffer, (13,)), ValueError, "48 bytes"),
        (lambda: wo.from_buffer(buffer, (1,), offset=2), ValueError, "aligned"),
        (lambda: wo.from_buffer(buffer, (1,), np.float64), TypeError, "float64"),
        (lambda: wo.from_buffer(X, (1,)), TypeError, "GPUBuffer"),
        (lambda: wo.from_buffer(gpu.create_buffer(size=4, usage="VERTEX"), (1,)), ValueError, "STORAGE"),
        (lambda: wo.to_buffer(wo.from_buffer(buffer, (3, 4)).T), ValueError, "wo.copy"),
    ]:
        with pytest.raises(error, match=message):
            call()
    with wo.use(reopen(wo.current_device())), pytest.raises(ValueError, match="another wgpu device"):
        wo.from_buffer(buffer, (1,))


@pytest.mark.parametrize("wrap", [lambda function: function, wo.compile])
def test_the_last_elements_of_a_borrowed_buffer_that_ends_within_a_vector(wrap):
    row, ones = np.arange(1, 7, dtype=np.float32), np.ones((9, 9, 6), np.float32)
    x = wo.from_buffer(wo.current_device().wgpu.create_buffer_with_data(data=row, usage=USAGE), 6)
    products = wrap(
        lambda x: (
            wo.broadcast_to(x, (20, 6)) @ ones[0].T,
            ones[..., 0].reshape(27, 3) @ wo.broadcast_to(x, (3, 6)),
            wo.conv2d(x.reshape(1, 6, 1, 1), np.ones((8, 6, 3, 3), np.float32), padding=1),
        )
    )
    for product, expected in zip(products(x), (21, 3 * row, 21), strict=True):
        assert_array_equal(product.numpy(), np.broadcast_to(expected, product.shape))
