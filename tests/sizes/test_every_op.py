"""Any op, traced with every axis as a symbol, is right at all the other sizes that its plan claims to serve."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wgpuops as wo
from support.calls import assert_close
from support.every_op import FAMILIES, every_op
from support.running import checked_device
from wgpuops.reference import ELEMENTWISE

pytestmark = pytest.mark.slow
KERNELS = [call for call in every_op().values() if call.op not in ELEMENTWISE]
TRIES, SERVED = 60, 3


def results_of(value):
    return [each.numpy() for each in (value if isinstance(value, tuple | list) else [value])]


def check_other_sizes(call, *, all_vary, seed=0, **limits):
    """Axes of equal length are one size. Index arrays stay constants, as do all but the first unless `all_vary`."""
    arrays = [x for x in call.arrays if x.dtype.kind == "f" or x is call.arrays[0]][: None if all_vary else 1]
    places = {id(x): place for place, x in enumerate(arrays)}
    lengths = sorted({size for x in arrays for size in x.shape if size > 1})
    sizes = {length: wo.Size(2, 1 << 20) for length in lengths}

    def function(*inputs):
        return call.map_arrays(lambda x: inputs[places[id(x)]] if id(x) in places else x).apply(getattr(wo, call.op))

    declared = {f"input_{place}": tuple(map(sizes.get, x.shape)) for place, x in enumerate(arrays)}
    compiled, generator = wo.compile(function, sizes=declared), np.random.default_rng(seed)
    with wo.use(checked_device(**limits)):
        try:
            formulas = compiled.prepare(tuple(arrays), {})[0].formulas
        except (TypeError, wo.DeviceError):  # Its result's size depends on values, or it is too large for this device.
            return
        assert formulas or not lengths, call
        order = list(dict.fromkeys(size for x in arrays for size in x.shape if size > 1))
        changes = (
            {n: n if generator.random() < 0.5 else int(generator.integers(2, 3 * n)) for n in lengths}
            for _ in range(TRIES)
        )
        served = [new for new in changes if formulas and formulas.values([new[n] for n in order])][:SERVED]
        for new in [{}, *served]:
            inputs = [np.resize(x, [new.get(size, size) for size in x.shape]) for x in arrays]
            executable, replay, buffers = compiled.prepare(tuple(inputs), {})
            try:
                wanted = results_of(function(*map(wo.array, inputs)))
            except IndexError:
                continue
            exact = [] if executable.has_effects else [executable.result(replay.run(buffers))]
            for result in (*exact, compiled(*inputs)):
                for found, expected in zip(results_of(result), wanted, strict=True):
                    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), (call, new)
                    assert_close(found, expected, winograd=call.op == "conv2d", what=f"{call} with sizes {new}")


@pytest.mark.parametrize("all_vary", [False, True])
@pytest.mark.parametrize("call", KERNELS, ids=lambda call: call.op)
def test_an_ordinary_call(call, all_vary):
    check_other_sizes(call, all_vary=all_vary)


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=settings().max_examples // 8)
@given(data=st.data(), all_vary=st.booleans(), threads=st.sampled_from([1, 4096, 1 << 18]))
def test_random_calls(family, data, all_vary, threads):
    check_other_sizes(data.draw(FAMILIES[family]), all_vary=all_vary, parallel_threads=threads)
