"""docs/shaders holds two templates as they are rendered. WGPUOPS_UPDATE_SNAPSHOTS=1 rewrites them."""

import os

import pytest

from support.backends import ROOT
from support.calls import Call, sample
from support.lowering import lower
from wgpuops.runtime import Capabilities

LIMITS = Capabilities(parallel_threads=1024, slow_to_clear=False)
EXAMPLES = {
    "gemm": Call("matmul", sample((64, 64)), sample((64, 64))),
    "attention": Call("scaled_dot_product_attention", *[sample((1, 16, 64))] * 3, is_causal=True),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_rendered_example_is_current(name):
    (launch,) = lower(EXAMPLES[name], LIMITS)[1]
    path = ROOT / "docs" / "shaders" / f"{name}.wgsl"
    text = f"// Rendered from wgsl/{name} for {EXAMPLES[name]}.\n\n{launch.shader.source}"
    if os.environ.get("WGPUOPS_UPDATE_SNAPSHOTS"):
        path.write_text(text, "utf-8", newline="\n")
    assert path.read_text("utf-8") == text
