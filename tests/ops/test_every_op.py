"""What holds for all ops alike."""

import subprocess
import sys

import numpy as np
import pytest

import wgpuops as wo
from support.backends import ROOT
from support.calls import assert_result
from support.every_op import EVERYDAY_NAMES, MAKERS, OP_NAMES, every_op
from support.running import check, checked_device
from wgpuops.reference import DEFINITIONS

SINGLE, HALF, EMPTY = every_op(), every_op(np.float16), every_op(batch=0)


def test_every_definition_has_an_op_and_a_case_here():
    assert {*OP_NAMES, *(call.op for call in MAKERS), "quantize", "dequantize"} == set(DEFINITIONS)
    assert set(OP_NAMES) <= set(wo.__all__)


@pytest.mark.parametrize("op", OP_NAMES)
def test_without_bounds_checks_the_result_is_right_and_inputs_are_left_as_they_were(op):
    call = SINGLE[op]
    with wo.use(checked_device(checks=False)):
        uploaded = {id(x): wo.array(x) for x in call.arrays}
        assert_result(call, call.map_arrays(lambda x: uploaded[id(x)]).apply(getattr(wo, op)).numpy())
    for x in call.arrays:
        np.testing.assert_array_equal(uploaded[id(x)].numpy(), x)


@pytest.mark.parametrize("op", [pytest.param(op, marks=[pytest.mark.slow] * (op in EVERYDAY_NAMES)) for op in OP_NAMES])
def test_float16_on_a_device_with_no_optional_features(op):
    with wo.use(checked_device(f16=False, subgroup_size=1)):
        check(HALF[op])


@pytest.mark.parametrize("op", OP_NAMES)
def test_an_empty_batch(op):
    check(EMPTY[op])


@pytest.mark.parametrize("op", OP_NAMES)
@pytest.mark.parametrize("nonsense", ["text", None, 1j, [[1], [2, 3]]], ids=repr)
def test_an_operand_that_is_no_array_of_numbers_is_refused_by_name(op, nonsense):
    with pytest.raises((TypeError, ValueError), match=op):
        getattr(wo, op)(nonsense, *SINGLE[op].args[1:], **SINGLE[op].kwargs)


def test_every_op_lowers_without_loading_wgpu():
    script = """
import sys
import numpy as np
from support.every_op import every_op
from support.lowering import lower

for dtype in (np.float32, np.float16):
    for call in every_op(dtype).values():
        result, launches = lower(call)
        assert result.shape == call.expected().shape, call
        assert launches or call.op in ("reshape", "transpose", "broadcast_to"), call
assert "wgpu" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT / "tests", check=True)
