"""The ops of support/everyday_strategies.py against their definitions, in any layout and in windows."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wgpuops as wo
from support.calls import assert_result
from support.everyday_strategies import EVERYDAY
from support.running import checked_device, layouts, place, widths


def check_every_result(data, calls, **limits):
    call = data.draw(calls)
    with wo.use(checked_device(**data.draw(widths), **limits)):
        placed = call.map_arrays(lambda x: place(x, data.draw(layouts) if x.size else "dense"))
        results, expected = placed.results(getattr(wo, call.op)), call.expected_results()
        assert len(results) == len(expected)
        for result, wanted in zip(results, expected, strict=True):
            assert result.dtype == wanted.dtype or result.dtype.kind == wanted.dtype.kind == "f", call
            assert_result(call, result.numpy(), wanted)


@pytest.mark.parametrize("family", EVERYDAY)
@settings(max_examples=settings().max_examples // 8)
@given(data=st.data())
def test_a_few_calls(family, data):
    check_every_result(data, EVERYDAY[family])


@pytest.mark.slow
@pytest.mark.parametrize("family", EVERYDAY)
@given(data=st.data())
def test_any_call(family, data):
    check_every_result(data, EVERYDAY[family])


@pytest.mark.slow
@pytest.mark.parametrize("family", EVERYDAY)
@settings(max_examples=settings().max_examples // 3)
@given(data=st.data())
def test_any_call_in_tiny_bindings_is_right_or_names_the_limit(family, data):
    try:
        check_every_result(data, EVERYDAY[family], max_binding_bytes=16_384, binding_alignment=256)
    except wo.DeviceError as error:
        assert "16,384" in str(error)
