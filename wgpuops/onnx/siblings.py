"""Merges products of one input with several weights, such as attention's query, key and value, into one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from wgpuops import ops
from wgpuops.onnx.network import Links, Step
from wgpuops.onnx.operators.products import affine
from wgpuops.onnx.operators.registry import HostArray, Operator
from wgpuops.ops import Array

# Anything else might have run in its own product's kernel, which merging would prevent.
_READERS = ("Reshape", "Transpose", "Split", "Attention", "Attention, fused")


class _Linear(NamedTuple):
    steps: tuple[Step, ...]
    weight: str
    bias: str


def _merged(x: Array, *parameters: Array | None, transposed: Sequence[bool]) -> tuple[Array, ...]:
    """The weights are constants, so they are joined once, before the first call."""
    given = [each for each in parameters[::2] if each is not None]
    weights = [each.T if turned else each for each, turned in zip(given, transposed, strict=True)]
    widths = [each.shape[1] for each in weights]
    biases = None
    if any(each is not None for each in parameters[1::2]):
        pairs = zip(parameters[1::2], widths, strict=True)
        biases = ops.concatenate([ops.zeros(width, x.dtype) if bias is None else bias for bias, width in pairs])
    result = affine(x, ops.concatenate(weights, 1).T, biases)
    return tuple(result[..., start:stop] for start, stop in pairwise([0, *accumulate(widths)]))


_MERGED = Operator.of("MatMul, merged", _merged)


def _linear(step: Step, links: Links, constants: Mapping[str, HostArray], outputs: Sequence[str]) -> _Linear | None:
    if step.op not in ("MatMul", "Gemm") or (weight := constants.get(step.inputs[1])) is None or weight.ndim != 2:
        return None
    settings = {"alpha": 1, "beta": 1, "transA": 0, "transB": 0, **step.attributes}
    width = weight.shape[:1] if settings["transB"] else weight.shape[1:]

    def is_bias(name: str) -> bool:
        return name in constants and constants[name].shape == width

    found = _Linear((step,), step.inputs[1], (*step.inputs, "")[2])
    if (settings["alpha"], settings["beta"], settings["transA"]) != (1, 1, 0) or (
        found.bias and not is_bias(found.bias)
    ):
        return None
    readers = links.readers[step.outputs[0]]
    if not found.bias and [each.op for each in readers] == ["Add"] and step.outputs[0] not in outputs:
        found = found._replace(steps=(step, readers[0]), bias=next(filter(is_bias, readers[0].inputs), ""))
        if not found.bias:
            return None
    return found if all(each.op in _READERS for each in links.readers[found.steps[-1].outputs[0]]) else None


def with_siblings_merged(
    steps: Sequence[Step], constants: Mapping[str, HostArray], outputs: Sequence[str]
) -> list[Step]:
    links = Links(steps)
    families: defaultdict[str, list[_Linear]] = defaultdict(list)
    for step in steps:
        if linear := _linear(step, links, constants, outputs):
            families[step.inputs[0]].append(linear)
    replaced: dict[Step, list[Step]] = {}
    for x, family in families.items():
        if len(family) > 1:
            replaced |= {step: [] for each in family for step in each.steps}
            first = family[0].steps[0]
            inputs = (x, *(name for each in family for name in (each.weight, each.bias)))
            results = tuple(each.steps[-1].outputs[0] for each in family)
            transposed = [bool(each.steps[0].attributes.get("transB")) for each in family]
            replaced[first] = [Step(_MERGED, first.label, inputs, results, {"transposed": transposed})]
    return [each for step in steps for each in replaced.get(step, [step])]
