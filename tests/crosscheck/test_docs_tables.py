"""Keeps the tables of docs/originals.md true. Set WGPUOPS_UPDATE_DOCS=1 to rewrite them."""

import os
import re
from collections import defaultdict
from types import SimpleNamespace

import pytest

from support.backends import ROOT
from support.lowering import lower
from wgpuops.crosscheck.trials import apply_ops
from wgpuops.reference.catalogue import ORIGINALS

PAGE = ROOT / "docs/originals.md"


def code(names):
    return ", ".join(f"`{name}`" for name in names)


def shaders(original):
    """The files that its first case launches on a device with WebGPU's default limits."""
    call = original.trial(original.cases[0]).equivalent
    _, launches = lower(SimpleNamespace(op=call.name, apply=lambda _: apply_ops(call)))
    files = dict.fromkeys(f"{launch.shader.label}.wgsl" for launch in launches)
    assert files and all((ROOT / "wgsl" / file).is_file() for file in files), original.name
    return ", ".join(f"[{file}](../wgsl/{file})" for file in files)


def ports():
    yield "File", "Kernel", "Ops", "WGSL"
    for original in ORIGINALS:
        yield original.file.path, code([original.kernel]), code(original.ops), shaders(original)


def grouped(remarks):
    """One row for the kernels that share a remark."""
    kernels = defaultdict(list)
    for original in ORIGINALS:
        for case in original.cases:
            if remark := remarks(original, case):
                kernels[remark].append(original.kernel)
    return [(code(names), *remark) for remark, names in kernels.items()]


def defects():
    return [("Kernels", "Case", "Defect"), *grouped(lambda _, case: case.defect and (case.name, case.defect))]


def bounds():
    def remarks(original, case):
        bound = original.trial(case).bound
        return bound and (case.name, f"{bound.limit:g}", bound.reason)

    return [("Kernels", "Case", "Limit", "Reason"), *grouped(remarks)]


@pytest.mark.parametrize("rows", [ports, defects, bounds])
def test_the_table_is_the_catalogue_s(rows):
    header, *body = rows()
    table = "".join(f"| {' | '.join(cells)} |\n" for cells in (header, ["---"] * len(header), *body))
    page = PAGE.read_text(encoding="utf-8")
    printed = re.search(rf"^{re.escape(table.splitlines()[0])}\n(?:\|.*\n)*", page, re.MULTILINE)[0]
    if os.environ.get("WGPUOPS_UPDATE_DOCS"):
        PAGE.write_text(page.replace(printed, table), encoding="utf-8")
    else:
        assert printed.splitlines() == table.splitlines(), "run this test with WGPUOPS_UPDATE_DOCS=1"
