"""Turns Python arguments into bytes: values into the layout that a compiler chose, arrays into guarded blocks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wgpuops.crosscheck.backends.interface import Call, Outcome

# A multiple of every driver's alignment for a range within a buffer.
GUARD_BYTES = 16384
# NumPy has no bfloat16, so a layout marks one with this.
BFLOAT = np.dtype("V2")


class Scalar(NamedTuple):
    offset: int
    dtype: np.dtype[Any]


Layout: TypeAlias = "Scalar | list[Layout] | dict[str, Layout]"


class LayoutEvent(NamedTuple):
    """One step of a walk through some types, as compiled code reports it."""

    kind: str
    """`{` opens a struct, `[` a sequence and `)` ends either. A number is `f`, `i`, `u`, `b` or, for bfloat, `V`."""
    member: str
    offset: int
    size: int


def layouts_from(events: Iterable[LayoutEvent]) -> list[Layout]:
    layouts: list[Layout] = []
    open_parts: list[Any] = [layouts]
    for kind, member, offset, size in events:
        if kind == ")":
            open_parts.pop()
            continue
        part: Layout = {} if kind == "{" else [] if kind == "[" else Scalar(offset, np.dtype(f"{kind}{size}"))
        if member:
            open_parts[-1][member] = part
        else:
            open_parts[-1].append(part)
        if not isinstance(part, Scalar):
            open_parts.append(part)
    return layouts


def scalars(layout: Layout) -> Iterator[Scalar]:
    if isinstance(layout, Scalar):
        yield layout
    else:
        for part in layout.values() if isinstance(layout, dict) else layout:
            yield from scalars(part)


def is_array(argument: object) -> bool:
    return isinstance(argument, np.ndarray) and argument.ndim > 0


def check_count(call: Call, names: Sequence[str]) -> None:
    if len(call.arguments) != len(names):
        raise TypeError(f"{call.kernel} takes {len(names)} arguments ({', '.join(names)}), not {len(call.arguments)}")


def check_elements(name: str, array: NDArray[Any], layout: Layout) -> None:
    """Refuses an array whose bytes would mean other numbers to the kernel, such as NumPy's default float64."""
    expected = {scalar.dtype for scalar in scalars(layout)}
    if len(expected) == 1 and array.dtype.names is None:
        (element,) = expected
        is_wide_or_float = array.dtype.itemsize == 8 or array.dtype.kind == "f"
        if (element.kind == "f" and is_wide_or_float and array.dtype != element) or (
            element.itemsize == 4 and array.dtype.itemsize == 8
        ):
            raise TypeError(f"{name} holds {element}, but the array given is {array.dtype}")


def pack(name: str, value: Any, layout: Layout, size: int = 0) -> NDArray[np.uint8]:
    """The bytes of a number, vector or struct, padded to `size`."""
    end = max((scalar.offset + scalar.dtype.itemsize for scalar in scalars(layout)), default=0)
    packed = np.zeros(max(size, end), np.uint8)
    for label, number, scalar in _match(name, value, layout):
        packed[scalar.offset : scalar.offset + scalar.dtype.itemsize] = _convert(label, number, scalar.dtype)
    return packed


def as_fields(value: Any) -> Mapping[str, Any] | None:
    """A dict or NumPy record as a mapping; None for anything else."""
    if isinstance(value, np.void | np.ndarray) and value.dtype.names and value.ndim == 0:
        record: Any = value
        return {field: record[field] for field in value.dtype.names}
    return value if isinstance(value, Mapping) else None


def _match(name: str, value: Any, layout: Layout) -> Iterator[tuple[str, Any, Scalar]]:
    if isinstance(layout, dict):
        fields = as_fields(value)
        # CUDA's vectors are structs.
        if fields is None and layout.keys() <= set("xyzw") and np.shape(value) == (len(layout),):
            fields = dict(zip("xyzw", value, strict=False))
        if fields is None or fields.keys() != layout.keys():
            given = type(value).__name__ if fields is None else ", ".join(map(str, fields))
            raise TypeError(f"{name} is a struct of {', '.join(layout)}; got {given}")
        for field, part in layout.items():
            yield from _match(f"{name}.{field}", fields[field], part)
    elif isinstance(layout, list) and layout and isinstance(layout[0], dict):
        if isinstance(value, Mapping) or np.ndim(value) == 0 or len(value) != len(layout):
            raise TypeError(f"{name} takes a list of {len(layout)} struct(s)")
        for index, part in enumerate(layout):
            yield from _match(f"{name}[{index}]", value[index], part)
    else:
        slots, numbers = list(scalars(layout)), np.ravel(np.array(value, dtype=object))
        if len(numbers) != len(slots):
            raise TypeError(f"{name} takes {len(slots)} number(s), not {len(numbers)}")
        yield from ((name, number, slot) for number, slot in zip(numbers, slots, strict=True))


def _convert(name: str, number: Any, dtype: np.dtype[Any]) -> NDArray[np.uint8]:
    if not isinstance(number, int | float | np.number | np.bool_):
        raise TypeError(f"{name} takes a number, not {type(number).__name__}")
    if dtype == BFLOAT:
        word = int(np.float32(number).view(np.uint32))
        return np.array([0x7FC0 if number != number else (word + 0x7FFF + (word >> 16 & 1)) >> 16], "<u2").view(
            np.uint8
        )
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        if not (float(number).is_integer() and limits.min <= int(number) <= limits.max):
            raise ValueError(f"{name} is {dtype}, which cannot hold {number}")
    return np.array([number], dtype).view(np.uint8)


class Guarded:
    """An array's bytes between two guard zones. A backend runs the kernel on `block` and copies the result back."""

    def __init__(self, name: str, array: NDArray[Any], filling: int) -> None:
        self.name, self.nbytes = name, array.nbytes
        self._dtype, self._shape = array.dtype, array.shape
        self._filling = np.full(GUARD_BYTES + -(-array.nbytes // 16) * 8, filling, "<u2").view(np.uint8)
        self.block = self._filling.copy()
        self.block[GUARD_BYTES : GUARD_BYTES + self.nbytes] = np.ascontiguousarray(array).reshape(-1).view(np.uint8)

    def contents(self) -> NDArray[Any]:
        return self.block[GUARD_BYTES : GUARD_BYTES + self.nbytes].view(self._dtype).reshape(self._shape).copy()

    def stray_writes(self) -> Iterator[str]:
        end = GUARD_BYTES + self.nbytes
        for side, zone in (("before the start", slice(GUARD_BYTES)), ("past the end", slice(end, None))):
            changed = np.flatnonzero(self.block[zone] != self._filling[zone]) + (zone.start or 0) - GUARD_BYTES
            if changed.size:
                indices = np.unique(changed // self._dtype.itemsize)
                yield (
                    f"wrote {indices.size} value(s) {side} of {self.name} "
                    f"(index {indices[0]} to {indices[-1]} of {self.nbytes // self._dtype.itemsize})"
                )


class Buffers:
    """The array arguments of one call. An array passed twice is one buffer."""

    def __init__(self, call: Call) -> None:
        self._arguments, self._probe = call.arguments, call.probe
        self._locals: list[Guarded] = []
        self._by_identity: dict[int, Guarded] = {}
        self.images: dict[int, NDArray[Any]] = {}

    def guard(self, position: int, name: str, element: Layout) -> Guarded:
        array = self._arguments[position]
        check_elements(name, array, element)
        if id(array) not in self._by_identity:
            self._by_identity[id(array)] = Guarded(name, array, self._filling(position))
        return self._by_identity[id(array)]

    def local(self, position: int, name: str) -> Guarded:
        """Workgroup memory, for a backend that keeps it on the host. Metal rounds its size up to 16 bytes."""
        size = -(-self._arguments[position].nbytes // 16) * 16
        self._locals.append(Guarded(name, np.zeros(size, np.uint8), self._filling(position)))
        return self._locals[-1]

    def _filling(self, position: int) -> int:
        # This is NaN as half and as float, so a stray read shows in the result. It differs between arrays, so copying
        # one guard zone into another shows too.
        return 0 if self._probe == "surroundings" else 0x7F81 + position % 63

    def image(self, position: int, name: str, dimensions: int = 2) -> NDArray[Any]:
        """A copy of the pixels, channels last, for the backend to update in place."""
        array = self._arguments[position]
        if not is_array(array) or array.shape[dimensions:] not in ((), (1,), (2,), (4,)) or array.ndim < dimensions:
            axes = ", ".join(("depth", "height", "width")[-dimensions:])
            raise TypeError(f"{name} is an image, so it takes an array shaped [{axes}, 4]; got {np.shape(array)}")
        self.images[position] = np.array(array, order="C")
        return self.images[position].reshape(*array.shape[:dimensions], -1)

    def outcome(self, backend: str, finding: str | None = None) -> Outcome:
        arrays = {
            position: self._by_identity[id(argument)].contents()
            for position, argument in enumerate(self._arguments)
            if id(argument) in self._by_identity
        }
        blocks = [*self._by_identity.values(), *self._locals]
        stray = tuple(sentence for guarded in blocks for sentence in guarded.stray_writes())
        return Outcome(backend, dict(sorted((arrays | self.images).items())), stray, finding)
