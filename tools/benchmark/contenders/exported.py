"""wgpuops, as `wo.export` writes it for browsers."""

import tempfile
from functools import partial

import wgpuops as wo
from tools.benchmark.contenders.in_node import describe_dawn, trial_of
from tools.benchmark.contenders.ours import model_of
from tools.benchmark.contenders.trial import Settings, Trial, Variants
from tools.benchmark.row import Row


def describe() -> str:
    return f"Dawn under Node, {describe_dawn()}"


def variants(row: Row, settings: Settings) -> Variants:
    return {"exported": partial(_exported, row, settings)}


def _exported(row: Row, settings: Settings) -> Trial:
    function, inputs = model_of(row, settings)
    with tempfile.TemporaryDirectory() as site:
        wo.export(function, *inputs.values(), path=site, demo=False)
        return trial_of("exported.js", inputs, site=site)
