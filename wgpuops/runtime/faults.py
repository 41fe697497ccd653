"""Bad values that shaders find, such as an index out of range, on their way to being raised on the host."""

import operator
import struct
import threading
from collections.abc import Callable, Iterable

from wgpuops.runtime.errors import OutOfRangeError
from wgpuops.runtime.launch import Fault
from wgpuops.runtime.memory import Storage

# The most records that wait to be read, and the most errors that wait for a thread that may never read again.
MAX_WAITING = 64
STORED = (
    "Arrays were written in place before the GPU's error was seen. Any that took its results hold meaningless values."
)
_DOUBTS = operator.attrgetter("doubts")


class Record:
    """A buffer of zeros that the first shader to find a fault fills; see wgsl/core/faults.wgsl."""

    __slots__ = ("error", "is_passed_on", "is_settled", "storage", "thread", "was_stored")

    def __init__(self, storage: Storage) -> None:
        # None once it has been read.
        self.storage: Storage | None = storage
        self.thread = threading.current_thread()
        self.error: str | None = None
        # It proved clean, or its error has been raised and no thread is still owed it.
        self.is_settled = False
        # Its error has been raised in another thread.
        self.is_passed_on = False
        # Whether work that it casts doubt on has written to an array in place.
        self.was_stored = False

    def concerns(self, thread: threading.Thread, doubts: tuple["Record", ...]) -> bool:
        if self.is_passed_on:
            return self.thread is thread and self in doubts
        return self.thread is thread or self in doubts


class Faults:
    """An error goes to the thread that queued the work, or to one that reads its results first.

    So a bad request in one thread of a server fails no other. If another does get the error, as through state that they
    share, the first still gets it when it reads those results. The caller holds the device's lock.
    """

    def __init__(self) -> None:
        self.unsettled: list[Record] = []
        self.clean: list[Storage] = []
        self._texts: dict[int, Fault] = {}

    def learn(self, fault: Fault) -> None:
        self._texts[fault.code] = fault

    def open_record(self) -> Record | None:
        """A record of this thread's that later work may still report to."""
        thread = threading.current_thread()
        for record in reversed(self.unsettled):
            if record.thread is thread and record.storage and not record.storage.readback:
                return record
        return None

    def add(self, storage: Storage) -> Record:
        self.unsettled.append(Record(storage))
        return self.unsettled[-1]

    @property
    def unread(self) -> list[Storage]:
        return [record.storage for record in self.unsettled if record.storage]

    def follow(self, read: Iterable[Storage | None], written: Iterable[Storage | None], own: Record | None) -> None:
        """Whatever is computed from a doubtful array is doubtful too."""
        # A model's hundreds of arrays share a few tuples.
        shared = set(map(_DOUBTS, filter(None, read)))
        doubts = {record for each in shared for record in each if not record.is_settled}
        found, is_stored = tuple(doubts | {own} if own else doubts), False
        for storage in filter(None, written):
            storage.doubts = found
            is_stored = is_stored or storage.version > 0
        for record in found if is_stored else ():
            record.was_stored = True

    def collect(self, read: Callable[[Storage], bytes], most: int) -> None:
        for record in [record for record in self.unsettled if record.storage][:most]:
            assert record.storage is not None
            _, code, value, limit = struct.unpack_from("<IIqI", read(record.storage))
            if code:
                record.error = self._texts[code].message(value, limit)
            else:
                record.is_settled = True
                self.clean.append(record.storage)
            record.storage = None
        for record in self.unsettled:
            record.is_settled |= record.is_passed_on and not record.thread.is_alive()
        self.unsettled = [record for record in self.unsettled if not record.is_settled][-2 * MAX_WAITING :]

    def raise_for(self, doubts: tuple[Record, ...]) -> None:
        """One error stands for all of this reader's, since the later ones often follow from the first."""
        thread = threading.current_thread()
        found = [each for each in self.unsettled if each.error and each.concerns(thread, doubts)]
        for record in found:
            if record.thread is thread:
                record.is_settled = True
                self.unsettled.remove(record)
            else:
                record.is_passed_on = True
        if found and found[0].error:
            error = OutOfRangeError(found[0].error)
            if any(record.was_stored for record in found):
                error.add_note(STORED)
            raise error
