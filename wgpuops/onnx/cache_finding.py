"""Finds, when a model is loaded, the inputs that it gives back with more positions at their end."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from wgpuops.onnx.network import Links, Network, Step
from wgpuops.onnx.operators.registry import Kind
from wgpuops.onnx.placement import pruned
from wgpuops.onnx.stages import late_steps

_GROUPED = "com.microsoft.GroupQueryAttention"
# Its inputs that hold each sample's last position, and the longest's length.
_COUNTS = slice(5, 7)
# For each past that an operator takes: its place among the inputs, its present's among the outputs, and the axis.
_PASTS = {
    "Attention": ((4, 1, 2), (5, 2, 2)),
    "com.microsoft.Attention": ((4, 1, 3),),
    "com.microsoft.MultiHeadAttention": ((6, 1, 2), (7, 2, 2)),
    _GROUPED: ((3, 1, 2), (4, 2, 2)),
}


class Cache(NamedTuple):
    past: str
    present: str
    axis: int

    @property
    def growing(self) -> str:
        """The name by which the step that adds to it reads it."""
        return f"\0growing/{self.past}"


class Caching(NamedTuple):
    caches: tuple[Cache, ...]
    # The model in which each of those grows at its end, and is told no lengths.
    network: Network
    # The lengths that the file states, the steps that work them out, and the inputs whose elements those read.
    counts: tuple[tuple[str, str], ...]
    counting: Network
    counted: tuple[str, ...]


class _Finder:
    def __init__(self, network: Network) -> None:
        self._network, self._links = network, Links(network.steps)
        self._ports = {port.name: port for port in network.inputs}
        self._outputs = Counter(network.output_names)

    def _parts(self, step: Step) -> list[str]:
        """PyTorch starts a cache from an empty constant."""
        constants = self._network.constants
        return [name for name in step.inputs if name not in constants or constants[name].size]

    def _source(self, name: str) -> str:
        while (step := self._links.made_by(name, "Identity", "Concat")) and len(parts := self._parts(step)) == 1:
            name = parts[0]
        return name

    def _output(self, name: str) -> str | None:
        """Older exports hold a model with a past and one without in the two branches of an If."""
        if self._outputs[name]:
            return name if self._outputs[name] == 1 else None
        passing = [step for step in self._links.readers[name] if step.op in ("Identity", "If")]
        return next(filter(None, (self._output(step.outputs[0]) for step in passing)), None)

    def caches(self, step: Step) -> Iterator[tuple[int, Cache]]:
        """Each with its place among the step's inputs."""
        is_sliding = step.attributes.get("sliding_window_cache")
        places: tuple[tuple[int, int, int], ...] = () if is_sliding else _PASTS.get(step.op, ())
        if step.op == "Concat" and len(step.inputs) == len(self._parts(step)) == 2:
            # Nothing but attention is likely to read a cache too, and other results should stay writable.
            is_read = any(each.op not in ("Identity", "If") for each in self._links.readers[step.outputs[0]])
            places = ((0, 0, step.attributes["axis"]),) * is_read
        for place, result, axis in places:
            port = self._ports.get(self._source(step.inputs[place])) if place < len(step.inputs) else None
            present = self._output(step.outputs[result]) if any(step.outputs[result : result + 1]) else None
            if port and present and port.shape and port.dtype.kind == "f" and port.name not in self._network.settings:
                rank = len(port.shape)
                if rank > 2 and -rank <= axis < rank and not isinstance(port.shape[axis], int):
                    yield place, Cache(port.name, present, axis % rank)


def _part(network: Network) -> Network:
    """Without the steps, constants and inputs that its outputs do not need."""
    network = pruned(network)
    read = {name for step in network.steps for name in step.inputs}.union(network.output_names)
    inputs = tuple(port for port in network.inputs if port.name in read or Cache(port.name, "", 0).growing in read)
    return replace(network, inputs=inputs)


def find_caches(network: Network) -> Caching | None:
    """None unless every cache can grow in place."""
    finder, caches, counts, steps = _Finder(network), list[Cache](), dict[tuple[str, str], None](), []
    for step in network.steps:
        found, inputs = dict(finder.caches(step)), list(step.inputs)
        for place, cache in found.items():
            inputs[place] = cache.growing
        if found and step.op == _GROUPED:
            if len(found) < 2 or step.guards:
                return None
            last, total = inputs[_COUNTS]
            counts[last, total], inputs[_COUNTS] = None, ("", "")
        caches += found.values()
        steps.append(replace(step, inputs=tuple(inputs)) if found else step)
    if not caches or any(len(set(names)) < len(caches) for names in list(zip(*caches, strict=True))[:2]):
        return None

    stated = tuple(network.outputs[0]._replace(name=name) for pair in counts for name in pair)
    counting, growing = _part(replace(network, outputs=stated)), _part(replace(network, steps=tuple(steps)))
    if late_steps(growing) or any(step.guards or not step.operator.runs_on_host for step in counting.steps):
        return None
    counting = replace(counting, steps=tuple(replace(step, on_host=True) for step in counting.steps))
    read = {name for step in counting.steps for _, name in step.inputs_of(Kind.ARRAY, Kind.VALUE, Kind.STATIC)}
    counted = tuple(port.name for port in counting.inputs if port.name in read.union(counting.output_names))
    return Caching(tuple(caches), growing, tuple(counts), counting, counted)
