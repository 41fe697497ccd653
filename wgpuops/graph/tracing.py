"""Records what a function does to its arrays. No device is needed."""

import hashlib
import uuid
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgpuops.graph import trees
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import COPY
from wgpuops.ops.dispatch import Operand, host_buffer, host_view, interceptor, operand
from wgpuops.ops.node import Input, Node, Op
from wgpuops.ops.view import View, dense
from wgpuops.runtime import Device, Storage, current_device


@dataclass(frozen=True, eq=False)
class Constant:
    """A buffer that the function closed over. Constants with equal keys have equal contents."""

    source: NDArray[np.uint8] | Storage
    key: str

    @classmethod
    def copy_of(cls, buffer: NDArray[Any]) -> "Constant":
        data = buffer.reshape(-1).view(np.uint8).copy()
        return cls(data, hashlib.sha256(data.data).hexdigest())

    @classmethod
    def holding(cls, storage: Storage) -> "Constant":
        """Holding a storage is as good as a copy, unless code outside wgpuops can write to it."""
        if storage.shared:
            return cls.copy_of(storage.device.read(storage, 0, storage.nbytes))
        # A write to the storage clears `packed`, and so gives it a new key.
        return cls(storage, storage.packed.setdefault("identity", uuid.uuid4().hex))

    @property
    def nbytes(self) -> int:
        return self.source.nbytes

    def data(self) -> NDArray[np.uint8]:
        source = self.source
        return source.device.read(source, 0, source.nbytes) if isinstance(source, Storage) else source


@dataclass(frozen=True)
class Graph:
    """Each input and output fills the buffer in its slot; outputs are in C order and are never inputs or constants."""

    inputs: tuple[View, ...]
    outputs: tuple[View, ...]
    constants: dict[int, Constant]
    nodes: tuple[Node, ...]
    # Bytes of each slot.
    sizes: tuple[int, ...]
    # How the arrays were nested in (args, kwargs) and in the result, for `trees.unflatten` and `trees.paths`.
    arguments: Any
    result: Any

    @property
    def varying(self) -> set[int]:
        """The slots that depend on an input."""
        slots = {view.slot for view in self.inputs}
        for node in self.nodes:
            if not slots.isdisjoint(slots_read(node)):
                slots.add(node.output.slot)
        return slots


def slots_read(node: Node) -> list[int]:
    return [each.slot for each in node.inputs if isinstance(each, View)]


class _Traced:
    """Stands in for an array's storage."""

    __slots__ = ("constant", "slot", "trace")

    def __init__(self, trace: object, slot: int, constant: Constant | None = None) -> None:
        self.trace = trace
        self.slot = slot
        self.constant = constant

    @property
    def device(self) -> Device:
        return current_device()


class _Tracer:
    def __init__(self) -> None:
        self.sizes: list[int] = []
        self.nodes: list[Node] = []
        self.constants: dict[int, Constant] = {}
        self.inputs: list[View] = []
        self._identity = object()
        self._constant_slots: dict[str, int] = {}
        self._foldable: set[int] = set()
        self._known: dict[Hashable, View] = {}

    def input(self, view: View) -> Array:
        self.inputs.append(view._replace(slot=self._new_slot(view.nbytes)))
        return self._array(self.inputs[-1])

    def constant(self, data: NDArray[Any], key: str | None = None) -> Array:
        if key is None:
            return self._array(self._view(data))
        constant = Constant(host_buffer(data).reshape(-1).view(np.uint8), key)
        return self._array(host_view(data)._replace(slot=self._constant_slot(constant)))

    def apply(self, op: Op, operands: Sequence[Operand], attributes: Mapping[str, Any]) -> Array:
        inputs = tuple([self._view(each) if isinstance(each, Array | np.ndarray) else each for each in operands])
        foldable = [not isinstance(each, View) or each.slot in self._foldable for each in inputs]
        if op.expand is not None and all(foldable[1:]):
            op.check(*inputs, **attributes)
            arrays = [self._array(each) if isinstance(each, View) else each for each in inputs]
            expanded: Array = op.expand(*arrays, **attributes)
            return expanded
        key = (op, inputs, *attributes.values())
        if key not in self._known:
            self._known[key] = self._add(op, inputs, attributes)
            if all(foldable):
                self._foldable.add(self._known[key].slot)
        return self._array(self._known[key])

    def check_write(self, kernel: str, array: Array) -> None:
        slot = self._view(array).slot
        if self._is_given(slot):
            raise ValueError(
                f"{kernel}: a kernel cannot write to {'a constant' if slot in self.constants else 'an input'} of a"
                " compiled function; write to an array made inside it, with wo.zeros or wo.copy, and return that"
            )

    def output(self, array: Any) -> View:
        view = self._view(operand("compile", array))
        is_whole = view.is_contiguous and not view.offset and view.nbytes == self.sizes[view.slot]
        if is_whole and not self._is_given(view.slot):
            return dense(view.shape, view.dtype)._replace(slot=view.slot)
        return self._add(COPY, (view,), {})

    def _is_given(self, slot: int) -> bool:
        return slot in self.constants or slot < len(self.inputs)

    def _add(self, op: Op, inputs: tuple[Input, ...], attributes: Mapping[str, Any]) -> View:
        node = Node.of(op, inputs, dict(attributes), len(self.sizes))
        self._new_slot(node.output.span[1] * node.output.dtype.itemsize)
        self.nodes.append(node)
        return node.output

    def _new_slot(self, nbytes: int) -> int:
        self.sizes.append(nbytes)
        return len(self.sizes) - 1

    def _array(self, view: View) -> Array:
        return Array(_Traced(self._identity, view.slot, self.constants.get(view.slot)), view._replace(slot=0))

    def _view(self, array: Array | NDArray[Any]) -> View:
        if isinstance(array, np.ndarray):
            return host_view(array)._replace(slot=self._constant_slot(Constant.copy_of(host_buffer(array))))
        storage = array.storage
        if isinstance(storage, Storage):
            slot = self._constant_slot(Constant.holding(storage))
        elif storage.trace is self._identity:
            slot = storage.slot
        elif storage.constant is not None:
            slot = self._constant_slot(storage.constant)
        else:
            raise TypeError("compile: this array was made while tracing another call, and has no values outside it")
        return array.view._replace(slot=slot)

    def _constant_slot(self, constant: Constant) -> int:
        if constant.key not in self._constant_slots:
            slot = self._constant_slots[constant.key] = self._new_slot(constant.nbytes)
            self.constants[slot] = constant
            self._foldable.add(slot)
        return self._constant_slots[constant.key]


def trace(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Graph:
    """The graph of a call, for inputs in C order with the shapes and dtypes of the arrays given."""
    arrays: list[Any] = []
    arguments = trees.flatten_call(function, args, kwargs, arrays)
    checked = [operand("compile", each) for each in arrays]
    return trace_views(function, arguments, [dense(each.shape, each.dtype) for each in checked])


def trace_views(function: Callable[..., Any], arguments: Any, inputs: Sequence[View]) -> Graph:
    tracer = _Tracer()
    args, kwargs = trees.unflatten(arguments, iter([tracer.input(view) for view in inputs]))
    returned: list[Any] = []
    token = interceptor.set(tracer)
    try:
        result = trees.flatten(function(*args, **kwargs), returned)
    finally:
        interceptor.reset(token)
    for value in trees.settings(result):
        if not (value is None or np.isscalar(value) or isinstance(value, np.dtype)):
            raise TypeError(
                "compile: a result must be made of arrays, numbers and strings, in tuples, lists or dicts;"
                f" got {type(value).__name__}"
            )
    outputs = tuple(map(tracer.output, returned))

    needed, nodes = {view.slot for view in outputs}, []
    for node in reversed(tracer.nodes):
        if node.output.slot in needed:
            needed.update(slots_read(node))
            nodes.append(node)
    constants = {slot: constant for slot, constant in tracer.constants.items() if slot in needed}
    return Graph(tuple(tracer.inputs), outputs, constants, tuple(nodes[::-1]), tuple(tracer.sizes), arguments, result)
