"""The same launches run again and again, with as little as possible between a call and the GPU starting."""

import operator
import weakref
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

from wgpuops.runtime.commands import Command, Handle
from wgpuops.runtime.device import Device, as_bytes
from wgpuops.runtime.launch import Launch
from wgpuops.runtime.memory import Storage
from wgpuops.sizes import round_up

if TYPE_CHECKING:
    from wgpuops.runtime.native import Staging
    from wgpuops.runtime.opened import OpenDevice

# Encoding ahead holds a second set of outputs, and saves nothing that matters once a call moves this much.
MAX_PREPARED_BYTES = 32 << 20
# Outputs up to this size start for the host in the submission that computes them.
MAX_READBACK_BYTES = 256 << 10
MAX_READBACKS = 8
# Copying device arrays in is worth it only with this many launches for each.
LAUNCHES_PER_COPY = 8
# A shorter call that writes in place joins the waiting batch, since a submission of its own would cost it more.
MIN_LAUNCHES_WITH_STATE = 32

_IS_SHARED = operator.attrgetter("shared")


class _Prepared(NamedTuple):
    # None for a call that writes in place. One that is encoded must be submitted in the end, even if never asked for.
    encoded: Handle | None
    storages: list[Storage | None]
    readbacks: list[tuple[Storage, "Staging"]]


class Replay:
    """`storages` holds every slot but the inputs and outputs, which map their slots to their sizes.

    `changed` lists the slots of the inputs and other arrays that the launches write in place.
    """

    max_readback_bytes = MAX_READBACK_BYTES

    def __init__(
        self,
        device: Device,
        launches: Sequence[Launch],
        storages: Sequence[Storage | None],
        inputs: Mapping[int, int],
        outputs: Mapping[int, int],
        changed: Sequence[int] = (),
    ) -> None:
        self._device = device
        self._launches = tuple(launches)
        self._storages = list(storages)
        self._inputs = inputs
        self._outputs = outputs
        self._changed = changed
        self._results = [*outputs, *changed]
        self._reports = any(launch.fault for launch in launches)
        self._state = [storage for slot in changed if (storage := storages[slot])]
        # Inputs that are written are bound where they lie. The others are copied to buffers that stay bound.
        self._written_inputs = [(place, slot) for place, slot in enumerate(inputs) if slot in changed]
        self._copied_inputs = [(place, slot) for place, slot in enumerate(inputs) if slot not in changed]
        self._bound_to: list[Handle] = []
        self._can_prepare = (
            (not changed or len(launches) >= MIN_LAUNCHES_WITH_STATE)
            and not any(each and each.shared for each in storages)
            and sum(launch.work for launch in launches) <= device.capabilities.max_work
            and sum(inputs[slot] for _, slot in self._copied_inputs) + sum(outputs.values()) <= MAX_PREPARED_BYTES
            and not any(map(device.must_watch, launches))
        )
        self._own_inputs: list[Storage] = []
        self._commands: list[Command] = []
        # Only these change from call to call, because each call has new outputs and a record of its own for faults.
        self._rebound = [
            index
            for index, launch in enumerate(launches)
            if launch.fault or any(each.slot in outputs for each in launch.bindings)
        ]
        self._next: list[_Prepared] = []
        if not changed:
            # A command buffer that is never submitted keeps its memory for good.
            weakref.finalize(self, device.open().stream.abandoned.append, self._next).atexit = False

    def storages(
        self, inputs: Sequence[Storage | NDArray[Any]], outputs: Mapping[int, int] | None = None
    ) -> list[Storage | None]:
        """Every slot for one call, with new outputs."""
        given = [each if isinstance(each, Storage) else self._device.upload(each) for each in inputs]
        storages = self._with_outputs(outputs or self._outputs)
        for slot, each in zip(self._inputs, given, strict=True):
            storages[slot] = each
        return storages

    def _with_outputs(self, outputs: Mapping[int, int]) -> list[Storage | None]:
        storages = self._storages.copy()
        for slot, nbytes in outputs.items():
            storages[slot] = self._device.allocate(nbytes)
        return storages

    def run(self, inputs: Sequence[Storage | NDArray[Any]]) -> list[Storage | None]:
        """Queue a call on storages or C-contiguous host arrays. Its outputs are in their slots of the result."""
        live = self._device.open()
        with live.lock:
            if self._is_worth_preparing(inputs):
                return self._run_prepared(live, inputs)
            return self._run_directly(self._launches, self.storages(inputs))

    def _is_worth_preparing(self, inputs: Sequence[Any]) -> bool:
        copies_left = len(self._launches) // LAUNCHES_PER_COPY + len(self._written_inputs)
        for each in inputs:
            if type(each) is Storage:
                copies_left -= 1
                if copies_left < 0 or each.shared:
                    return False
        return self._can_prepare and not (self._state and any(map(_IS_SHARED, self._state)))

    def _run_directly(self, launches: Sequence[Launch], storages: list[Storage | None]) -> list[Storage | None]:
        for slot in self._changed:
            if storage := storages[slot]:
                storage.changed()
        self._device.run(launches, storages, self._results)
        return storages

    def _run_prepared(self, live: "OpenDevice", inputs: Sequence[Any]) -> list[Storage | None]:
        stream, is_repeat = live.stream, bool(self._own_inputs)
        if not is_repeat:
            self._own_inputs = [self._device.allocate(self._inputs[slot]) for _, slot in self._copied_inputs]
        written = [inputs[place] for place, _ in self._written_inputs]
        if written or not self._next:
            self._next[:] = [self._prepare(live, written)]
        pairs = [(own, inputs[place]) for own, (place, _) in zip(self._own_inputs, self._copied_inputs, strict=True)]
        copies = [
            (each.buffer, 0, own.buffer, 0, round_up(min(own.nbytes, each.nbytes), 4))
            for own, each in pairs
            if type(each) is Storage
        ]
        encoded, storages, readbacks = self._next[0]
        # Commands that are yet to be encoded take the copies along.
        early = [] if encoded is None else copies
        if early or stream.commands or stream.abandoned:
            stream.flush(early)
        for own, each in pairs:
            if type(each) is not Storage:
                stream.write(own.buffer, as_bytes(each))
        if encoded is None:
            self._next.clear()
            for storage in (*self._state, *written):
                storage.changed()
            submission = stream.submit_in_parts(self._commands, copies, readbacks)
        else:
            submission = stream.submit(encoded, self._next)
        stream.expect(readbacks, submission)
        self._device.submitted(self._launches, storages)
        if self._reports or live.faults.unsettled:
            record = self._device.expect_faults(last) if self._reports and (last := storages[-1]) else None
            read = [*storages, *(each for each in inputs if type(each) is Storage)]
            live.faults.follow(read, [storages[slot] for slot in self._results], record)
        if is_repeat and not written:
            # While the GPU is busy with this call.
            self._next.append(self._prepare(live))
        return storages

    def _prepare(self, live: "OpenDevice", written: Sequence[Storage] = ()) -> _Prepared:
        storages = self._with_outputs(self._outputs)
        for (_, slot), each in zip(
            self._copied_inputs + self._written_inputs, [*self._own_inputs, *written], strict=True
        ):
            storages[slot] = each
        if (buffers := [each.buffer for each in written]) != self._bound_to:
            self._commands, self._bound_to = [], buffers
        outputs = [storage for slot in self._outputs if (storage := storages[slot]) and storage.nbytes]
        small = len(outputs) <= MAX_READBACKS and sum(each.nbytes for each in outputs) <= self.max_readback_bytes
        outputs = outputs if small else []
        if self._reports:
            outputs.append(self._device.clean_record())
            storages.append(outputs[-1])
        readbacks = [(storage, live.stream.take_staging(storage.nbytes)) for storage in outputs]
        self._commands = self._commands or self._device.bind(self._launches, storages)
        rebound = self._device.bind([self._launches[index] for index in self._rebound], storages)
        for index, command in zip(self._rebound, rebound, strict=True):
            self._commands[index] = command
        encoded = None if self._changed else live.gpu.encode(self._commands, live.stream.copies_for(readbacks))
        return _Prepared(encoded, storages, readbacks)
