"""Merges the products of one input with several constant weights, such as attention's query, key and value."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

from wgpuops.graph.graphs import Graph, slots_read
from wgpuops.graph.products import Product
from wgpuops.ops.creation import FULL
from wgpuops.ops.dtypes import FLOAT16
from wgpuops.ops.expression import Scalar
from wgpuops.ops.gathering import CONCATENATE
from wgpuops.ops.linear_algebra import LINEAR
from wgpuops.ops.lowering.row_product import PANEL
from wgpuops.ops.node import Input, Node, Op
from wgpuops.ops.quantized import QUANTIZED_LINEAR
from wgpuops.ops.view import View
from wgpuops.runtime import Capabilities, Storage
from wgpuops.sizes import divides, exceeds, same, typical, varies

# A weight that the user holds on the device is there twice once merged, which pays only if it is small.
_MOST_COPIED_BYTES = 16 << 20


class _Sibling(NamedTuple):
    product: Product
    # The product's node, and any that adds its bias.
    nodes: tuple[Node, ...]

    @property
    def output(self) -> View:
        return self.nodes[-1].output


def with_siblings_merged(graph: Graph, limits: Capabilities) -> Graph:
    """The choice is the same for any number of rows, so that a function's plans share the merged weights."""
    fixed, prepared = _constant_nodes(graph)
    readers: defaultdict[int, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        for slot in dict.fromkeys(slots_read(node)):
            readers[slot].append(node)
    families: defaultdict[Hashable, list[_Sibling]] = defaultdict(list)
    stored = graph.written.union(view.slot for view in graph.outputs)
    for product in filter(None, map(Product.of, graph.nodes)):
        parameters = [each for each in (*product.weight, product.bias) if each]
        if product.x.slot in fixed or product.x.slot in graph.written or not all(p.slot in fixed for p in parameters):
            continue
        sibling = _with_bias(product, readers[product.node.output.slot], fixed)
        if stored.isdisjoint(node.output.slot for node in sibling.nodes) and _can_merge(graph, sibling, readers):
            packing = [product.node.attributes.get(name) for name in ("bits", "block_size")]
            forms = [(each.shape[1:], each.dtype) for each in product.weight]
            families[product.x, sibling.output.dtype, *packing, *forms].append(sibling)

    merger = _Merger(graph)
    for family in families.values():
        nbytes = sum(max(each.nbytes for each in sibling.product.weight) for sibling in family)
        result_bytes = sum(sibling.output.nbytes for sibling in family)
        if len(family) > 1 and max(nbytes, typical(result_bytes)) <= limits.max_binding_bytes:
            merger.merge(family)
    return merger.graph(prepared) if merger.replaced else graph


def _constant_nodes(graph: Graph) -> tuple[set[int], list[Node]]:
    """The slots that never change, and the nodes that compute them."""
    fixed, nodes = set(graph.constants) - graph.live - graph.written, []
    for node in graph.nodes:
        if node.output.slot not in graph.written and fixed.issuperset(slots_read(node)) and not varies(node[1:]):
            fixed.add(node.output.slot)
            nodes.append(node)
    return fixed, nodes


def _with_bias(product: Product, readers: Sequence[Node], fixed: set[int]) -> _Sibling:
    result = product.node.output
    if product.bias is None and len(readers) == 1 and (node := readers[0]).op.name == "add":
        for own, bias in (node.inputs, node.inputs[::-1]):
            if not isinstance(bias, View):
                continue
            is_bias = bias.slot in fixed and bias.shape == (product.outputs,) and bias.dtype.kind == "f"
            if is_bias and same(own, result) and same(node.output._replace(slot=result.slot), result):
                return _Sibling(product._replace(bias=bias), (product.node, node))
    return _Sibling(product, (product.node,))


def _can_merge(graph: Graph, sibling: _Sibling, readers: defaultdict[int, list[Node]]) -> bool:
    product, slot = sibling.product, sibling.output.slot
    held = graph.constants.get(product.weight[0].slot)
    if held and isinstance(held.source, Storage) and product.weight[0].nbytes > _MOST_COPIED_BYTES:
        return False
    # Vectors stay aligned, and panels whole.
    if product.is_quantized and product.outputs % PANEL:
        return False
    seen = [each for node in readers[slot] for each in node.inputs if isinstance(each, View) and each.slot == slot]
    # An elementwise op that would have run in this product's own kernel would need one of its own.
    first = readers[slot][0] if len(readers[slot]) == 1 else None
    if first and first.op.expression and not first.op.overwrites and all(same(each, seen[0]) for each in seen):
        return False
    return all(_widened(each, product.outputs, product.outputs, 0) for each in seen)


def _widened(view: View, width: int, total: int, first: int) -> View | None:
    """A view of rows of `width`, once they start at column `first` of longer rows. None if it crosses their ends."""
    rest = view.offset % width
    if varies(rest):
        return None
    low = high = rest
    strides = []
    for size, stride in zip(view.shape, view.strides, strict=True):
        if divides(width, stride):
            strides.append(stride // width * total)
            continue
        strides.append(stride)
        if exceeds(size, 1):
            if varies((size, stride)):
                return None
            low, high = low + min(0, (size - 1) * stride), high + max(0, (size - 1) * stride)
    moved = view._replace(strides=tuple(strides), offset=view.offset // width * total + first + rest)
    return moved if 0 <= low <= high < width else None


class _Merger:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._sizes = list(graph.sizes)
        self._weights: list[Node] = []
        # By the slot that each gave: the nodes that take its place, and where its result now lies.
        self.replaced: dict[int, list[Node]] = {}
        self._moved: dict[int, tuple[int, View, int]] = {}

    def _node(self, op: Op, *inputs: Input, **attributes: Any) -> Node:
        node = Node.of(op, inputs, attributes, len(self._sizes))
        self._sizes.append(node.output.nbytes)
        return node

    def _constant(self, op: Op, *inputs: Input, **attributes: Any) -> View:
        self._weights.append(self._node(op, *inputs, **attributes))
        return self._weights[-1].output

    def merge(self, family: Sequence[_Sibling]) -> None:
        products = [sibling.product for sibling in family]
        first, widths = products[0], [each.outputs for each in products]
        weight = [
            self._constant(CONCATENATE, *parts, axis=0) for parts in zip(*(p.weight for p in products), strict=True)
        ]
        bias = None
        if any(each.bias for each in products):
            zero = Scalar.of(0.0, FLOAT16)
            biases = [
                each.bias or self._constant(FULL, zero, shape=(each.outputs,), dtype=FLOAT16) for each in products
            ]
            bias = self._constant(CONCATENATE, *biases, axis=0)
        if first.is_quantized:
            packing = {**first.node.attributes, "shape": (sum(widths), first.node.attributes["shape"][1])}
            merged = self._node(QUANTIZED_LINEAR, first.x, bias, *(*weight, None)[:3], **packing)
        else:
            merged = self._node(LINEAR, first.x, weight[0], bias)
        for sibling, start in zip(family, accumulate(widths, initial=0), strict=False):
            self.replaced |= {node.output.slot: [] for node in sibling.nodes}
            self._moved[sibling.output.slot] = sibling.product.outputs, merged.output, start
        self.replaced[first.node.output.slot] = [merged]

    def _current(self, each: Input) -> Input:
        if not isinstance(each, View) or each.slot not in self._moved:
            return each
        width, merged, first = self._moved[each.slot]
        moved = _widened(each, width, merged.shape[-1], first)
        assert moved is not None
        return moved._replace(slot=merged.slot)

    def graph(self, prepared: Sequence[Node]) -> Graph:
        """What depends only on constants comes first, since a later sibling's weight may not be ready otherwise."""
        early = {node.output.slot for node in prepared}
        later = [node for node in self._graph.nodes if node.output.slot not in early]
        nodes = [each for node in later for each in self.replaced.get(node.output.slot, [node])]
        nodes = [node._replace(inputs=tuple(map(self._current, node.inputs))) for node in nodes]
        return replace(self._graph, nodes=(*prepared, *self._weights, *nodes), sizes=tuple(self._sizes))
