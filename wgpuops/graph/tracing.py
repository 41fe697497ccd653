"""Records what a function does to its arrays. No device is needed."""

from collections import Counter
from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgpuops.graph import trees
from wgpuops.graph.graphs import Constant, Graph, Returned, slots_read
from wgpuops.graph.outlines import Outline
from wgpuops.graph.simplifying import needed_for, without_repeats
from wgpuops.graph.snapshots import Snapshot
from wgpuops.ops.arrays import Array
from wgpuops.ops.assignment import ASSIGN
from wgpuops.ops.creation import COPY
from wgpuops.ops.dispatch import Operand, host_buffer, host_view, operand
from wgpuops.ops.interception import interceptor
from wgpuops.ops.lowering.elementwise import elementwise_op
from wgpuops.ops.node import Input, Node, Op
from wgpuops.ops.pointwise_rules import spread
from wgpuops.ops.view import View, dense
from wgpuops.runtime import Device, Storage, current_device
from wgpuops.sizes import pinned, same, typical
from wgpuops.sizes.scope import Scope

# A whole array's next contents, laid out `like` its last.
ASSIGNED = elementwise_op(
    "assigned", lambda value, like: like, lambda shape, value, like: spread(value, shape, like.dtype)
)


class Argument(NamedTuple):
    """An array argument as a view of the input buffer with this number."""

    input: int
    view: View
    is_read_only: bool = False


class _Traced:
    """Stands in for the storage of an array and of its views. `whole` is the view of all that it holds now."""

    __slots__ = ("began_fixed", "constant", "is_fixed", "name", "trace", "whole")

    def __init__(self, trace: object, whole: View, constant: Constant | None = None, began_fixed: bool = False) -> None:
        self.trace = trace
        self.whole = whole
        self.constant = constant
        # How an outline knows it.
        self.name: Hashable = constant.key if constant else f"input {whole.slot}"
        # Whether its first contents came from constants alone, and whether it has not been written since.
        self.began_fixed = self.is_fixed = began_fixed

    @property
    def device(self) -> Device:
        return current_device()

    @property
    def nbytes(self) -> int:
        return self.whole.nbytes


class _Tracer:
    def __init__(self, inputs: Sequence[View], outline: Outline | None = None) -> None:
        self._outline = outline
        self.sizes: list[int] = []
        self.nodes: list[Node] = []
        self.constants: dict[int, Constant] = {}
        self.inputs = [view._replace(slot=self._new_slot(view.nbytes)) for view in inputs]
        self.written: set[int] = set()
        self.peeked: list[Storage] = []
        self._identity = object()
        self._constant_slots: dict[str, int] = {}
        self._foldable: set[int] = set()

    def arguments(self, arguments: Sequence[Argument | Array]) -> list[Array]:
        storages = [_Traced(self._identity, view) for view in self.inputs]
        return [each if isinstance(each, Array) else Array(storages[each.input], *each[1:]) for each in arguments]

    def constant(self, data: NDArray[Any], key: str | None = None) -> Array:
        if key is None:
            return self._array(self._view(data))
        constant = Constant(host_buffer(data).reshape(-1).view(np.uint8), key)
        return self._array(host_view(data)._replace(slot=self._constant_slot(constant)))

    def read(self, array: Array) -> None:
        if self._constant_slots.get(Constant.holding(array._storage).key) in self.written:
            raise TypeError("an array that a function has written has no values while that function is being traced")
        self.peeked.append(array._storage)
        array._view = pinned(array._view)

    def apply(self, op: Op, operands: Sequence[Operand], attributes: Mapping[str, Any]) -> Array:
        inputs = self._inputs(operands)
        self.note(op.name, operands, attributes, inputs)
        foldable = [not isinstance(each, View) or each.slot in self._foldable for each in inputs]
        if op.expand is not None and all(foldable[1:]):
            op.check(*inputs, **attributes)
            arrays = [self.constant(each) if isinstance(each, np.ndarray) else each for each in operands]
            expanded: Array = op.expand(list(map(self._host_values, inputs)), *arrays, **attributes)
            return expanded
        output = self._add(op, inputs, attributes)
        if all(foldable):
            self._foldable.add(output.slot)
        return self._array(output)

    def _host_values(self, each: Input) -> NDArray[Any] | None:
        if isinstance(each, View) and each.slot in self.constants:
            source = self.constants[each.slot].source
            return each.within(source) if isinstance(source, np.ndarray) else None
        return None

    def write(self, op: Op, operands: Sequence[Operand], attributes: Mapping[str, Any]) -> None:
        assert op.overwrites is not None
        self.note(op.name, operands, attributes)
        for position in op.overwrites(**attributes):
            target = operands[position]
            assert isinstance(target, Array)
            storage, view = target._storage, target._view
            if isinstance(storage, Storage):
                continue
            if storage.trace is not self._identity:
                raise TypeError("compile: this array was made while tracing another call, so it cannot be written")
            storage.is_fixed = False
            is_whole = same((view.size, view.offset), (storage.whole.size, 0)) and all(s >= 0 for s in view.strides)
            if op is ASSIGN and is_whole and storage.whole.slot >= len(self.inputs):
                # Nothing of the old contents is left, so the new ones are an op's result like any other, and fuse.
                like = dense(view.shape, view.dtype, view.order)
                storage.whole, storage.constant = self._add(ASSIGNED, self._inputs(operands[1:]), {"like": like}), None
                return
            self._give_own_buffer(storage)
        self.nodes.append(Node.of(op, self._inputs(operands), dict(attributes), 0))
        self.written.update(view.slot for view in self.nodes[-1].overwritten)
        self._foldable -= self.written

    def note(
        self, op: str, operands: Sequence[Operand], attributes: Mapping[str, Any], inputs: Sequence[Input] = ()
    ) -> None:
        def named(operand: Operand, each: Input) -> Any:
            if not isinstance(each, View):
                return each
            storage = getattr(operand, "_storage", None)
            return storage.name if isinstance(storage, _Traced) else self.constants[each.slot].key, each

        if self._outline:
            self._outline.add(op, list(map(named, operands, inputs or self._inputs(operands))), attributes)

    def _give_own_buffer(self, storage: _Traced) -> None:
        """Equal constants share one, and it lasts from call to call."""
        if storage.constant is not None:
            source = storage.whole._replace(slot=self._constant_slot(storage.constant))
            copy = self._add(ASSIGNED, (source,), {"like": source._replace(slot=0)})
            storage.trace, storage.whole, storage.constant = self._identity, copy, None

    def results(self, arrays: Sequence[Any], *, aliases: bool) -> tuple[list[View], list[Returned]]:
        """With `aliases`, results share storage as the function's own do. Without, each is an output in C order."""
        held = [
            each if isinstance(each := operand("compile", array), Array) else self.constant(each) for array in arrays
        ]
        uses = Counter(id(array._storage) for array in held)
        outputs: list[View] = []
        returned: list[Returned] = []
        for array in held:
            view, storage = self._view(array), array._storage
            shared = Returned(array._view, is_read_only=array._is_read_only)
            if aliases and isinstance(storage, Storage):
                returned.append(shared._replace(storage=storage))
            elif aliases and view.slot < len(self.inputs):
                returned.append(shared._replace(input=view.slot))
            elif aliases and uses[id(storage)] > 1:
                self._give_own_buffer(storage)
                outputs += [storage.whole] * all(each.slot != storage.whole.slot for each in outputs)
                returned.append(shared._replace(output=[each.slot for each in outputs].index(storage.whole.slot)))
            else:
                outputs.append(self._in_c_order(view))
                returned.append(Returned(outputs[-1]._replace(slot=0), len(outputs) - 1))
        return outputs, returned

    def _in_c_order(self, view: View) -> View:
        is_whole = same((view.offset, view.nbytes), (0, self.sizes[view.slot]))
        is_whole = is_whole and typical(view).is_contiguous and view.is_contiguous
        if is_whole and view.slot not in self.constants and view.slot >= len(self.inputs):
            return dense(view.shape, view.dtype)._replace(slot=view.slot)
        return self._add(COPY, (view,), {})

    def _add(self, op: Op, inputs: tuple[Input, ...], attributes: Mapping[str, Any]) -> View:
        node = Node.of(op, inputs, dict(attributes), len(self.sizes))
        self._new_slot(node.output.span[1] * node.output.dtype.itemsize)
        self.nodes.append(node)
        return node.output

    def _new_slot(self, nbytes: int) -> int:
        self.sizes.append(nbytes)
        return len(self.sizes) - 1

    def _array(self, view: View) -> Array:
        storage = _Traced(self._identity, view, self.constants.get(view.slot), view.slot in self._foldable)
        if self._outline and storage.constant is None:
            storage.name = self._outline.name_of_result
        return Array(storage, view._replace(slot=0))

    def _inputs(self, operands: Sequence[Operand]) -> tuple[Input, ...]:
        return tuple([self._view(each) if isinstance(each, Array | np.ndarray) else each for each in operands])

    def _view(self, array: Array | NDArray[Any]) -> View:
        if isinstance(array, np.ndarray):
            return host_view(array)._replace(slot=self._constant_slot(Constant.copy_of(host_buffer(array))))
        storage = array._storage
        if isinstance(storage, Storage):
            slot = self._constant_slot(Constant.holding(storage))
        elif storage.trace is self._identity:
            slot = storage.whole.slot
        elif storage.constant is not None:
            slot = self._constant_slot(storage.constant)
        else:
            raise TypeError("compile: this array was made while tracing another call, and has no values outside it")
        return array._view._replace(slot=slot)

    def _constant_slot(self, constant: Constant) -> int:
        if constant.key not in self._constant_slots:
            slot = self._constant_slots[constant.key] = self._new_slot(constant.nbytes)
            self.constants[slot] = constant
            self._foldable.add(slot)
        return self._constant_slots[constant.key]


def trace(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Graph:
    """The graph of a call, for inputs and outputs in C order with the shapes and dtypes of the arrays given."""
    arrays: list[Any] = []
    arguments = trees.flatten_call(function, args, kwargs, arrays)
    checked = [operand("compile", each) for each in arrays]
    return trace_views(function, arguments, [dense(each.shape, each.dtype) for each in checked])


def dry_run(function: Callable[[list[Array]], object], arrays: Sequence[Array]) -> None:
    """Call a function on stand-ins for the arrays, only for the shapes and dtypes that it finds."""
    tracer = _Tracer(views := [dense(each.shape, each.dtype) for each in arrays])
    token = interceptor.set(tracer)
    try:
        function(tracer.arguments([Argument(*each) for each in enumerate(views)]))
    finally:
        interceptor.reset(token)


def trace_views(
    function: Callable[..., Any],
    arguments: Any,
    inputs: Sequence[View],
    *,
    arrays: Sequence[Argument | Array] | None = None,
    snapshot: Snapshot | None = None,
    changing: Container[Storage] = (),
    aliases: bool = False,
    scope: Scope | None = None,
    outline: Outline | None = None,
) -> Graph:
    """By default each array argument is one input. Closed-over arrays that are `changing` are not folded or packed."""
    tracer = _Tracer(inputs, outline)
    given = tracer.arguments([Argument(*each) for each in enumerate(inputs)] if arrays is None else arrays)
    args, kwargs = trees.unflatten(arguments, iter(given))
    snapshot = snapshot or Snapshot(function, trees.settings(arguments))
    returned: list[Any] = []
    token = interceptor.set(tracer)
    try:
        with scope.running_any_code() if scope else nullcontext():
            result = trees.flatten(function(*args, **kwargs), returned)
        kept = _kept_arrays(snapshot, has_values=aliases)
    except BaseException:
        if any(isinstance(array._storage, _Traced) for _, array in snapshot.close()):
            snapshot.restore()
        raise
    finally:
        interceptor.reset(token)
    if rebound := trees.first_change(arguments, (args, kwargs), iter(given)):
        raise TypeError(
            f"compile: the function rebinds {rebound}, which its caller would not see. Assign in place, with `+=` or"
            " `[...] =`, or change a copy of the container and return that"
        )
    for value in trees.settings(result):
        if not (value is None or np.isscalar(value) or isinstance(value, np.dtype)):
            raise TypeError(
                "compile: a result must be made of arrays, numbers and strings, in tuples, lists or dicts;"
                f" got {type(value).__name__}"
            )
    if outline:
        settings = {"settings": list(map(trees.exact, trees.settings(result))), "names": list(trees.paths(result))}
        tracer.note("return", [operand("compile", each) for each in returned], settings)
    outputs, results = tracer.results([*returned, *kept], aliases=aliases)
    held = {slot: each.source for slot, each in tracer.constants.items() if isinstance(each.source, Storage)}
    ends = {view.slot for view in outputs}
    nodes = needed_for(without_repeats(tracer.nodes, ends), ends.union(held, range(len(inputs))))
    read = {slot for node in nodes for slot in slots_read(node)}
    return Graph(
        inputs=tuple(tracer.inputs),
        outputs=tuple(outputs),
        constants={slot: constant for slot, constant in tracer.constants.items() if slot in read},
        nodes=tuple(nodes),
        sizes=tuple(tracer.sizes),
        arguments=arguments,
        result=result,
        returned=tuple(results),
        live=frozenset(
            slot for slot in read & held.keys() if slot in tracer.written or held[slot].shared or held[slot] in changing
        ),
        peeked=tuple(tracer.peeked),
        kept=tuple(kept),
        scope=scope,
    )


def _kept_arrays(snapshot: Snapshot, *, has_values: bool) -> list[Array]:
    """What the function built on first use and stored, such as a table or empty state. The call will fill these in."""
    kept = {id(array): (name, array) for name, array in snapshot.close() if isinstance(array._storage, _Traced)}
    for name, array in kept.values():
        if not array._storage.began_fixed or not (has_values or array._storage.is_fixed):
            raise TypeError(
                f"compile: the function rebinds {name} to a traced array, which later calls would not do. Make that a"
                " wo.Array beforehand and assign in place, with `+=` or `[...] =`, or return the new value"
            )
        snapshot.expire(name)
    if kept and not has_values:
        snapshot.restore()
    return [array for _, array in kept.values() if has_values]
