import inspect
import re

import pytest

import wgpuops as wo
from support.backends import ROOT
from support.every_op import OP_NAMES

PAGE = (ROOT / "docs/ops.md").read_text("utf-8")
# Calls written with their defaults are signatures.
SIGNATURES = re.findall(r"`(\w+)(\([^`]*=[^`]*\))`", PAGE)


def test_every_op_is_listed():
    assert set(OP_NAMES) <= set(re.findall(r"`(\w+)[`(]", PAGE))


@pytest.mark.parametrize(("name", "written"), SIGNATURES, ids=[name for name, _ in SIGNATURES])
def test_the_signature_is_the_real_one(name, written):
    parameters = inspect.signature(getattr(wo, name)).parameters.values()
    assert written == str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))
