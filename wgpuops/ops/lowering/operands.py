"""A kernel's arrays with their axes labelled, as in einsum: the one description behind indexing and windows."""

from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from typing import NamedTuple

from wgpuops.ops.expression import Sink, Term, leaves, rearrange, views
from wgpuops.ops.view import View
from wgpuops.sizes import divides, exceeds, same


class Labelled(NamedTuple):
    """A term to read or a sink to write, and a letter for each axis of its arrays.

    A lower-case letter is shared: every operand that has it has the same sizes there. Repeated, it is one
    index that runs over several axes, slowest first. An upper-case letter is the operand's own.
    """

    item: Term | Sink
    labels: str

    @property
    def views(self) -> list[View]:
        return [self.item.view, *views(self.item.value)] if isinstance(self.item, Sink) else views(self.item)

    @property
    def first_view(self) -> View | None:
        if isinstance(self.item, Sink):
            return self.item.view
        return next((leaf for leaf in leaves(self.item) if isinstance(leaf, View)), None)

    def axes(self, label: str) -> list[int]:
        return [axis for axis, found in enumerate(self.labels) if found == label]

    def rearrange(self, change: Callable[[View], View], labels: str | None = None) -> "Labelled":
        item = self.item.rearrange(change) if isinstance(self.item, Sink) else rearrange(self.item, change)
        return Labelled(item, self.labels if labels is None else labels)


class Operands(dict[str, Labelled]):
    """Keyed by the name that the shader uses."""

    @classmethod
    def of(cls, **items: tuple[Term | Sink | None, str]) -> "Operands":
        return cls({name: Labelled(item, labels) for name, (item, labels) in items.items() if item is not None})

    def term(self, name: str) -> Term:
        item = self[name].item
        assert not isinstance(item, Sink)
        return item

    def view(self, name: str) -> View:
        return self[name].views[0]

    def sink(self, name: str = "out") -> Sink:
        item = self[name].item
        assert isinstance(item, Sink)
        return item

    def _along(self, label: str) -> Iterator[View]:
        """Every array that has the label, reduced to those axes."""
        return (
            view.transpose(each.axes(label)) for each in self.values() if label in each.labels for view in each.views
        )

    def sizes(self, label: str) -> tuple[int, ...]:
        for each in self.values():
            if label in each.labels and (view := each.first_view):
                return tuple([size for size, found in zip(view.shape, each.labels, strict=False) if found == label])
        return ()

    def size(self, label: str) -> int:
        return prod(self.sizes(label))

    def lanes(self, label: str) -> int:
        """4 if the index can advance four elements at a time, else 1."""
        return 4 if divides(4, self.sizes(label)[-1]) else 1

    def slice(self, label: str, position: int, start: int, stop: int) -> "Operands":
        """Part of the `position`th axis that carries `label`."""
        return Operands(
            {
                name: each.rearrange(partial(View.slice, axis=each.axes(label)[position], start=start, stop=stop))
                if label in each.labels
                else each
                for name, each in self.items()
            }
        )

    def merged(self) -> "Operands":
        """The same operands with as few axes under each shared label as their strides allow."""
        shared = dict.fromkeys(label for each in self.values() for label in each.labels if label.islower())
        runs = {label: self._runs(label) for label in shared}

        def merge(each: Labelled) -> Labelled:
            # For each new axis: its label, the old axis whose stride it takes, and its size if that changes.
            plan: list[tuple[str, int, int | None]] = []
            for label in dict.fromkeys(each.labels):
                axes = each.axes(label)
                plan += [(label, axes[last], size) for last, size in runs.get(label, [(0, None)])] if each.views else []

            def change(view: View) -> View:
                shape = tuple(view.shape[axis] if size is None else size for _, axis, size in plan)
                return view._replace(shape=shape, strides=tuple(view.strides[axis] for _, axis, _ in plan))

            return each.rearrange(change, "".join(label for label, _, _ in plan))

        return Operands({name: merge(each) for name, each in self.items()})

    def _runs(self, label: str) -> list[tuple[int, int | None]]:
        """Neighbouring axes that all arrays cross as one: the last of each run, and the run's size."""
        arrays = list(self._along(label))
        runs: list[tuple[int, int]] = []
        for axis, size in enumerate(self.sizes(label)):
            if not exceeds(size, 1) and size:
                continue
            if runs and all(same(view.strides[runs[-1][0]], view.strides[axis] * size) for view in arrays):
                size *= runs.pop()[1]
            runs.append((axis, size))
        return [*runs] or [(0, 1)]
