"""`wo.from_torch`. PyTorch's exporter takes seconds for each module."""

import subprocess
import sys

import pytest

from support.backends import ROOT, require_module

SCRIPT = """
import collections, pickle, sys, pytest, torch, numpy as np, wgpuops as wo
from torch import nn

Scores = collections.namedtuple("Scores", "logits best")


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.mix, self.norm = nn.Embedding(50, 8), nn.Linear(8, 8), nn.BatchNorm1d(8)

    def forward(self, ids, extra, *, factor=1.0):
        x = self.mix(self.words(ids) + extra["shift"].relu_()) * factor
        x = self.norm(x.transpose(1, 2)).mean(2)
        return {"scores": Scores(x, x.argmax(1)), "same": [x, None], "factor": factor}


def check(function, ids):
    extra = {"shift": torch.randn(8), "unused": torch.ones(2)}
    result = function(ids.numpy(), extra=extra, factor=2.0)
    expected = module(ids, extra, factor=2.0)
    assert (type(result["scores"]), result["same"][1], result["factor"]) == (Scores, None, 2.0)
    np.testing.assert_allclose(result["scores"].logits, expected["scores"].logits.detach(), atol=1e-5)
    np.testing.assert_array_equal(result["scores"].best, expected["scores"].best.numpy(), strict=True)


module, ids, extra = Reader(), torch.randint(50, (2, 5)), {"shift": torch.randn(8), "unused": torch.ones(2)}
with pytest.raises(ValueError, match="call eval"):
    wo.from_torch(module, ids, extra)
function = wo.from_torch(module.eval(), ids, extra, factor=2.0, sizes={"ids": (2, wo.Size(1, 16))})
assert extra["shift"].min() < 0
for each in (function, wo.compile(function), pickle.loads(pickle.dumps(function))):
    for length in (5, 1, 16):
        check(each, torch.randint(50, (2, length)))
assert wo.verify(function, ids, extra, factor=2.0).ok and len(wo.profile(function, ids, extra, factor=2.0))
wo.export(function, ids, extra, factor=2.0, path=sys.argv[1])
with pytest.raises(ValueError, match="axis 1 of input 'ids' is 17, and must be from 1 to 16"):
    check(function, torch.randint(50, (2, 17)))
with pytest.raises(ValueError, match=r"made for extra.shift of shape .8,., got .1,.; say which axes vary"):
    function(ids, extra | {"shift": torch.ones(1)}, factor=2.0)
with pytest.raises(TypeError, match="all else the same"):
    function(ids, extra, factor=3.0)
with pytest.raises(TypeError, match="expected a torch.nn.Module"):
    wo.from_torch(torch.relu, ids)
"""


@pytest.mark.slow
def test_a_module_keeps_its_structure_through_compile_verify_and_export(tmp_path):
    require_module("onnxscript")
    # Importing Triton, as the exporter does, crashes a process in which OpenGL has loaded Mesa's LLVM.
    subprocess.run([sys.executable, "-c", SCRIPT, tmp_path / "site"], cwd=ROOT, check=True)
    assert (tmp_path / "site/plan.json").exists()
