import pytest

from support.backends import require_module, require_program
from support.sites import npm_program
from tools.browser import CHROMIUM_NAMES
from tools.browser.__main__ import in_chromium, in_dawn

pytestmark = pytest.mark.slow
MAIN = "@compute @workgroup_size(4) fn main(@builtin(local_invocation_index) i: u32) { %s }"
SHADERS = {
    "good": MAIN % "workgroupBarrier();",
    "divergent": MAIN % "if i > 1 { workgroupBarrier(); }",
    "half": "enable f16;" + MAIN % "let x = 1h + 1u;",
}


def test_dawn_finds_what_wgpu_lets_through():
    npm_program("vite")
    assert in_dawn(SHADERS)[1].keys() == {"divergent", "half"}


def test_chromium_finds_what_wgpu_lets_through():
    require_module("playwright")
    require_program(*CHROMIUM_NAMES)
    assert in_chromium(SHADERS)[1].keys() - {"half"} == {"divergent"}
