"""Cuts each buffer that is larger than a browser allows into parts, every binding of it lying inside one.

Bindings may overlap, so parts may too. What a launch writes to one part is then copied to the others that hold it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from wgpuops.graph import Plan
from wgpuops.runtime import Binding, DeviceError, Launch
from wgpuops.runtime.launch import Shader
from wgpuops.sizes import ceil_div, round_up

_COPY = Shader(
    "copy_between_parts",
    """@group(0) @binding(0) var<storage, read> source: array<u32>;
@group(0) @binding(1) var<storage, read_write> copied: array<u32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
    for (var i = id.x; i < arrayLength(&source); i += 256u * groups.x) {
        copied[i] = source[i];
    }
}
""",
)
_COPIED_BY_A_GROUP = 16 << 10


class _Part(NamedTuple):
    slot: int
    start: int
    stop: int


def in_parts(plans: Sequence[Plan], limit: int) -> tuple[list[Plan], dict[int, int]]:
    """Plans that share their buffers, and for each part the byte of the whole buffer at which it starts."""
    largest = {slot: size for each in plans for slot, size in enumerate(each.sizes) if _is_past(size, limit)}
    parts: dict[int, list[_Part]] = {}
    next_slot = len(plans[0].sizes)
    for slot, size in largest.items():
        bindings = [
            binding
            for each in plans
            for launch in (*each.setup, *each.launches)
            for binding in launch.bindings
            if binding.slot == slot
        ]
        is_port = any(view.slot == slot for view in (*plans[0].inputs, *plans[0].outputs))
        if is_port or not all(type(each.offset) is int and type(each.size) is int for each in bindings):
            what = "an input or output" if is_port else "an array that is read at varying sizes"
            raise DeviceError(f"{what} needs {size:,} bytes, and the largest buffer is {limit:,}")
        spans = _covering(map(_span, bindings), limit)
        parts[slot] = [_Part(next_slot + index, *span) for index, span in enumerate(spans)]
        next_slot += len(spans)
    starts = {part.slot: part.start for each in parts.values() for part in each}
    return [_rebound(each, parts) if parts else each for each in plans], starts


def _is_past(size: object, limit: int) -> bool:
    return isinstance(size, int) and size > limit


def _span(binding: Binding) -> tuple[int, int]:
    return binding.offset, binding.offset + round_up(binding.size, 4)


def _covering(spans: Iterable[tuple[int, int]], limit: int) -> list[tuple[int, int]]:
    covers: list[tuple[int, int]] = []
    for start, stop in sorted(spans):
        if covers and stop - covers[-1][0] <= limit:
            covers[-1] = covers[-1][0], max(covers[-1][1], stop)
        else:
            covers.append((start, stop))
    return covers


def _rebound(plan: Plan, parts: Mapping[int, Sequence[_Part]]) -> Plan:
    def slots_of(slot: int) -> list[int]:
        return [part.slot for part in parts[slot]] if slot in parts else [slot]

    sizes = [0 if slot in parts else size for slot, size in enumerate(plan.sizes)]
    return replace(
        plan,
        sizes=(*sizes, *(part.stop - part.start for each in parts.values() for part in each)),
        constants={part: constant for slot, constant in plan.constants.items() for part in slots_of(slot)},
        changed=tuple(part for slot in plan.changed for part in slots_of(slot)),
        setup=tuple(each for launch in plan.setup for each in _on_parts(launch, parts)),
        launches=tuple(each for launch in plan.launches for each in _on_parts(launch, parts)),
    )


def _on_parts(launch: Launch, parts: Mapping[int, Sequence[_Part]]) -> Iterator[Launch]:
    bindings, copies = list(launch.bindings), []
    for position, binding in enumerate(launch.bindings):
        if binding.slot not in parts:
            continue
        start, stop = _span(binding)
        own = next(part for part in parts[binding.slot] if part.start <= start and stop <= part.stop)
        bindings[position] = binding._replace(slot=own.slot, offset=start - own.start)
        for other in parts[binding.slot] if binding.writable else ():
            first = max(start, other.start)
            if other is not own and (size := min(stop, other.stop) - first) > 0:
                ends = tuple(Binding(part.slot, first - part.start, size, part is other) for part in (own, other))
                copies.append(Launch(_COPY, ends, b"", (ceil_div(size, _COPIED_BY_A_GROUP), 1, 1)))
    yield replace(launch, bindings=tuple(bindings))
    yield from copies
