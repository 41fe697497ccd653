"""Finds the sizes at which a module may not do what PyTorch's exporter recorded, which follows one path through it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, product
from pathlib import Path
from typing import Any

import sympy
import torch

from wgpuops.graph.declarations import Declared
from wgpuops.sizes import Size

# The most corners of the ranges that are tried against a path's assumptions, sizes given out, and further traces.
_MOST_CORNERS, _MOST_RUNS, _MOST_TRACES = 64, 16, 6
_TORCH = Path(torch.__file__).parent

Sizes = tuple[int, ...]


class _Assumptions:
    """What one trace took to be true of the sizes, and left out of its graph."""

    def __init__(self, program: Any, declared: Declared, traced_at: Sizes) -> None:
        self._candidates = _candidates(declared.sizes, traced_at)
        inputs = (node for node in program.graph.nodes if node.op == "placeholder")
        shapes = [node.meta["val"].shape for node in inputs if node.name in program.graph_signature.user_inputs]
        # Each axis that varies: its place in the sizes, and the factor and symbol that it was traced as.
        self._multiples: list[Any] = []
        # Those that the module's own code may have made, and those that PyTorch's did.
        self.own: list[Any] = []
        self.others: list[Any] = []
        environment = None
        for (position, axis), place in declared.axes.items():
            if isinstance(size := shapes[position][axis], int):
                self._multiples.append((place, 1, symbol := sympy.Dummy()))
                self.own.append(sympy.Eq(symbol, size))
            else:
                self._multiples.append((place, *size.node.expr.as_coeff_Mul()))
                environment = size.node.shape_env
        # It takes this for granted without a record.
        self.others += [symbol > 1 for _, factor, symbol in self._multiples if factor == 1]
        if environment is not None:
            for guard in environment.guards:
                (self.own if _is_own(guard) else self.others).append(environment.replace(guard.expr))
            asserted = chain(*environment.deferred_runtime_asserts.values())
            self.others += [environment.replace(each.expr) for each in asserted]
            for size, bounds in program.range_constraints.items():
                self.others += [size >= bounds.lower, size <= bounds.upper]

    def _breaks(self, claim: Any, sizes: Sizes) -> bool:
        values = {symbol: sympy.Integer(sizes[place] // factor) for place, factor, symbol in self._multiples}
        return sympy.sympify(claim).xreplace(values) is sympy.false

    def hold_at(self, sizes: Sizes) -> bool:
        return not any(self._breaks(claim, sizes) for claim in (*self.own, *self.others))

    def exceptions(self, claims: Sequence[Any], known: Sequence["_Assumptions"]) -> list[Sizes]:
        """For each claim, the nearest sizes that it is false of, and that no `known` trace serves."""
        unknown = [sizes for sizes in self._candidates if not any(each.hold_at(sizes) for each in known)]
        found = (next((sizes for sizes in unknown if self._breaks(claim, sizes)), None) for claim in claims)
        return list(dict.fromkeys(filter(None, found)))


def _is_own(guard: Any) -> bool:
    return not Path(getattr(guard.sloc.framework_loc, "filename", "")).is_relative_to(_TORCH)


def doubtful_inputs(
    module: Any, tensors: Sequence[Any], program: Any, declared: Declared, example: Sizes
) -> Iterator[list[Any]]:
    """Inputs for each other path. One condition may hide the next, so the module is traced again behind each."""
    first = _Assumptions(program, declared, example)
    waiting, given, known = first.exceptions(first.own + first.others, []), set[Sizes](), [first]
    while waiting and len(given) < _MOST_RUNS:
        if (sizes := waiting.pop(0)) in given:
            continue
        given.add(sizes)
        yield (inputs := _resized(tensors, declared, sizes))
        if len(known) <= _MOST_TRACES and max(sizes) > 1:
            with suppress(Exception):  # The module may refuse these sizes.
                known.append(path := _Assumptions(_traced(module, inputs, declared), declared, sizes))
                waiting += path.exceptions(path.own, known)


def _traced(module: Any, tensors: list[Any], declared: Declared) -> Any:
    varying: list[dict[int, Any]] = [{} for _ in tensors]
    for position, axis in declared.axes:
        if tensors[position].shape[axis] > 1:  # Any other is fixed anyway, with a complaint.
            varying[position][axis] = torch.export.Dim.AUTO
    with torch.no_grad():
        return torch.export.export(module, (tensors,), dynamic_shapes=(varying,), strict=False)


def _candidates(sizes: Sequence[Size], example: Sizes) -> list[Sizes]:
    """Those near the example's first, and then powers of two away and the ends of the ranges."""
    steps = [*range(1, 33), *(1 << power for power in range(6, 32))]
    along = []
    for size, value in zip(sizes, example, strict=True):
        near = (value + sign * step * size.multiple_of for step in steps for sign in (1, -1))
        along.append([*(each for each in near if each in size.values), size.values[0], size.values[-1]])
    alone = [(*example[:place], value, *example[place + 1 :]) for place, values in enumerate(along) for value in values]
    corners = product(*(values[-2:] for values in along))
    return [*alone, *islice(corners, _MOST_CORNERS)]


def _resized(tensors: Sequence[Any], declared: Declared, sizes: Sizes) -> list[Any]:
    """The example cut or repeated, so that its indices and masks stay valid."""
    result = list(tensors)
    for (position, axis), place in declared.axes.items():
        tensor = result[position].movedim(axis, -1)
        places = torch.arange(sizes[place], device=tensor.device)
        repeated = tensor[..., places % tensor.shape[-1]]
        if tensor.is_floating_point():  # Each repeat is a little larger, so that values do not tie.
            repeated += places // tensor.shape[-1] / (2 * sizes[place])
        result[position] = repeated.movedim(-1, axis).contiguous()
    return result
