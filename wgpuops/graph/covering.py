"""Plans a function, with no device, until every size in its declared ranges is served."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from wgpuops.graph import trees
from wgpuops.graph.declarations import Declared
from wgpuops.graph.families import Pattern
from wgpuops.graph.graphs import Constant, Graph
from wgpuops.graph.loading import content_keys
from wgpuops.graph.outlines import Outline
from wgpuops.graph.planning import Plan, bound_slots, plan, renumbered, written_slots
from wgpuops.graph.snapshots import Snapshot
from wgpuops.graph.tracing import trace_views
from wgpuops.ops.view import View, dense
from wgpuops.runtime import Capabilities, DeviceError, Launch
from wgpuops.sizes import Formulas, evaluated
from wgpuops.sizes.coverage import gaps
from wgpuops.sizes.scope import Scope
from wgpuops.sizes.writing import written

MAX_PLANS = 64
# The first plan is made for at least this share of the top of each range. Small sizes are quick with any kernel.
_USUAL_SHARE = 1 / 4


def cover(
    function: Callable[..., Any],
    arguments: Any,
    inputs: Sequence[View],
    declared: Declared,
    limits: Capabilities,
    prepare: Callable[[Graph], Graph] = lambda graph: graph,
) -> list[Plan]:
    """A call should run the first that serves it. They share their constants, their setup, and its numbering."""
    shapes = tuple(view.shape for view in inputs)
    example, ranges = declared.values(shapes), [size.values for size in declared.sizes]
    pattern = Pattern(shapes, declared.axes, declared.sizes)
    plans: list[Plan] = []
    formulas: list[Formulas] = []

    def add(sizes: Sequence[int]) -> None:
        at = ", ".join(f"{name} = {size}" for name, size in zip(declared.names, sizes, strict=True))
        with Scope() as scope:
            try:
                sized = pattern._replace(shapes=pattern.shapes_at(sizes))
                plans.append(plan(prepare(_checked_trace(function, arguments, sized, inputs, scope)), limits))
            except (ValueError, TypeError, IndexError, DeviceError) as error:
                kind = next(
                    kind for kind in (DeviceError, IndexError, TypeError, ValueError) if isinstance(error, kind)
                )
                raise kind(f"with {at}, which sizes= allows: {error}") from error
            _expect_no_pin(scope, sizes, declared)
        formulas.append(plans[-1].formulas or Formulas((), ()))
        if len(plans) > MAX_PLANS:
            raise ValueError(
                f"sizes= needs more than {MAX_PLANS} plans, the last of them for {at}, because the function branches on"
                " its sizes; narrow their ranges, or give multiple_of"
            )
        if _outline(plans[-1]) != _outline(plans[0]):
            raise ValueError(f"with {at}, the function's results or state differ in number, dtype or dimensions")

    if not ranges:
        return [plan(prepare(trace_views(function, arguments, inputs)), limits)]
    # Sizes that happened to be equal might make a plan for that case alone.
    usual = [each[min(int(len(each) * _USUAL_SHARE) + index, len(each) - 1)] for index, each in enumerate(ranges)]
    add(list(map(max, example, usual)))
    for sizes in gaps(ranges, formulas):
        add(sizes)
    return _sharing(plans)


def _checked_trace(
    function: Callable[..., Any], arguments: Any, pattern: Pattern, inputs: Sequence[View], scope: Scope
) -> Graph:
    snapshot, plain, symbolic = Snapshot(function, trees.settings(arguments)), Outline(), Outline()
    if snapshot.has_code:
        views = [dense(shape, view.dtype) for shape, view in zip(pattern.shapes, inputs, strict=True)]
        trace_views(function, arguments, views, snapshot=snapshot, outline=plain)
        snapshot = Snapshot(function, trees.settings(arguments))
    graph = trace_views(
        function, arguments, pattern.symbolic(scope, inputs), snapshot=snapshot, scope=scope, outline=symbolic
    )
    if snapshot.stored_size:
        snapshot.restore()
        raise ValueError(f"the function keeps a size in {snapshot.stored_size}, and a browser runs no Python")
    if where := symbolic.parting_from(plain):
        raise ValueError(f"{where} differs when a size is a stand-in for a number, as after `type(n) is int`")
    return graph


def _expect_no_pin(scope: Scope, sizes: Sequence[int], declared: Declared) -> None:
    """Taking the value of `n // 1000` is harmless. Taking that of `n` would mean a plan for every size."""
    for symbol, where in scope.pins.values():
        place, formulas = written(scope, symbol, with_guards=False)
        for index, (name, size) in enumerate(zip(declared.names, declared.sizes, strict=True)):
            others = [sizes[index] + step * size.multiple_of for step in (-1, 1)]
            found = [formulas.values([*sizes[:index], other, *sizes[index + 1 :]]) for other in others]
            if len(size.values) > 2 and all(values and evaluated(place, values) != symbol.value for values in found):
                raise ValueError(
                    f"{where} needs the number itself that {name} stands for, so no plan can serve its whole range."
                    " A size may go into arithmetic and ops, but not into len(x), int(), range(), math, NumPy or the"
                    " function's result"
                )


def _outline(planned: Plan) -> object:
    state = sorted(planned.constants[slot].key for slot in planned.changed if slot in planned.constants)
    return [(view.dtype, view.ndim) for view in planned.outputs], state


def _can_share_setup(planned: Plan) -> bool:
    """Whether another plan's finished buffers can stand in for its own: it must need none at an earlier stage."""
    read: set[int] = set()
    for launch in planned.setup:
        changed = written_slots(launch)
        if len(changed) > 1 or changed & read:
            return False
        read |= bound_slots([launch]) - changed
    return True


def _sharing(plans: Sequence[Plan]) -> list[Plan]:
    """Constants and the setup's results are one buffer if their contents are equal. Scratch buffers are shared too."""
    numbers: dict[object, int] = {}
    constants: dict[int, Constant] = {}
    fixed_sizes: dict[int, int] = {}
    setup: list[Launch] = []
    made: set[int] = set()
    numberings: list[dict[int, int]] = []
    for planned in plans:
        names: dict[int, object] = {view.slot: ("input", index) for index, view in enumerate(planned.inputs)}
        names |= {view.slot: ("output", index) for index, view in enumerate(planned.outputs)}
        keys, seen = content_keys(planned), Counter[str]()
        is_shared = _can_share_setup(planned)
        for slot, key in keys.items():
            seen[key] += 1
            names[slot] = (key, seen[key], None if is_shared or slot in planned.constants else len(numberings))
        names |= {slot: ("scratch", index) for index, slot in enumerate(sorted(planned.scratch))}
        slots = {slot: numbers.setdefault(name, len(numbers)) for slot, name in names.items()}
        numberings.append(slots)
        constants |= {slots[slot]: constant for slot, constant in planned.constants.items()}
        fixed_sizes |= {slots[slot]: planned.sizes[slot] for slot in keys}
        own = [renumbered(launch, slots) for launch in planned.setup]
        setup += [launch for launch in own if not made >= written_slots(launch)]
        made |= bound_slots(own)

    def shared(planned: Plan, slots: dict[int, int]) -> Plan:
        sizes = fixed_sizes | {new: planned.sizes[old] for old, new in slots.items()}
        return replace(
            planned,
            sizes=tuple(sizes.get(slot, 0) for slot in range(len(numbers))),
            inputs=tuple(view._replace(slot=slots[view.slot]) for view in planned.inputs),
            outputs=tuple(view._replace(slot=slots[view.slot]) for view in planned.outputs),
            constants=constants,
            setup=tuple(setup),
            launches=tuple(renumbered(launch, slots) for launch in planned.launches),
            changed=tuple(slots[slot] for slot in planned.changed),
        )

    return list(map(shared, plans, numberings))
