"""Puts a plan's constants on a device, folded and packed."""

from collections import Counter, defaultdict
from collections.abc import MutableMapping

from wgpuops.graph.planning import Plan, bound_slots, digest, recipe, written_slots
from wgpuops.runtime import Device, Storage

# Unpacked weights are handed back to the driver whenever this many bytes of them are done with.
_SPENT_BYTES = 4 << 20


def load_constants(plan: Plan, device: Device, loaded: MutableMapping[str, Storage]) -> dict[int, Storage]:
    """The storage of each resident slot. `loaded` holds other plans' on this device, to share where equal."""
    keys = content_keys(plan)
    writers: defaultdict[int, list[int]] = defaultdict(list)
    for index, launch in enumerate(plan.setup):
        for slot in written_slots(launch):
            writers[slot].append(index)

    # The largest go first, while there is most room for a weight and its packed form side by side.
    wanted = {keys[slot]: slot for slot in sorted(plan.resident, key=lambda slot: (-plan.sizes[slot], slot))}
    resident = {key: storage for key in wanted if (storage := loaded.get(key)) is not None}
    missing = {slot: key for key, slot in wanted.items() if key not in resident}
    order = dict.fromkeys(index for slot in missing for index in _needed_for(slot, plan, writers))
    launches = [plan.setup[index] for index in order]

    storages: list[Storage | None] = [None] * len(plan.sizes)

    def fetch(slot: int) -> Storage:
        storage = storages[slot] = storages[slot] or _initial(plan, slot, device)
        return storage

    uses = Counter(slot for launch in launches for slot in bound_slots([launch]))
    spent = 0
    for launch in launches:
        slots = bound_slots([launch])
        for slot in slots:
            fetch(slot)
        device.run([launch], storages)
        uses.subtract(slots)
        for slot in slots:
            if not uses[slot] and slot not in missing:
                storages[slot] = None
                spent += plan.sizes[slot]
        if spent >= _SPENT_BYTES:
            device.trim()
            spent = 0
    if any(launch.fault for launch in launches):
        device.wait()  # Raising now keeps a plan with a wrong constant from being used.
    if spent >= _SPENT_BYTES // 16:
        device.trim()
    for slot, key in missing.items():
        resident[key] = loaded[key] = fetch(slot)
    return {slot: resident[keys[slot]] for slot in plan.resident}


def _initial(plan: Plan, slot: int, device: Device) -> Storage:
    constant = plan.constants.get(slot)
    if constant is None:
        return device.allocate(plan.sizes[slot])
    if isinstance(constant.source, Storage) and constant.source.device is device:
        return constant.source
    return device.upload(constant.data())


def _needed_for(slot: int, plan: Plan, writers: dict[int, list[int]]) -> list[int]:
    """The setup launches that a slot depends on, in order."""
    found: set[int] = set()
    pending = [slot]
    while pending:
        for index in writers[pending.pop()]:
            if index not in found:
                found.add(index)
                pending += bound_slots([plan.setup[index]])
    return sorted(found)


def content_keys(plan: Plan) -> dict[int, str]:
    """For each constant and result of the setup, a digest of how it is made."""
    keys = {slot: constant.key for slot, constant in plan.constants.items()}
    for launch in plan.setup:
        made = digest(recipe(launch), [keys.get(binding.slot) for binding in launch.bindings])
        for position, binding in enumerate(launch.bindings):
            if binding.slot in written_slots(launch):
                keys[binding.slot] = digest(made, position, plan.sizes[binding.slot])
    return keys
