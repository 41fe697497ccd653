"""`sizes=`: which axes of a call's arrays vary, and within what ranges."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from wgpuops.graph import trees
from wgpuops.ops.view import Shape
from wgpuops.sizes import Size

# The position of an input, and one of its axes.
Axis: TypeAlias = tuple[int, int]
Rule: TypeAlias = Size | int | None
Sizes: TypeAlias = Mapping[str, Size | Sequence[Rule]]


@dataclass(frozen=True)
class Declared:
    input_names: Sequence[str] = ()
    # By an input's position, the rule for each of its axes.
    rules: Mapping[int, Sequence[Rule]] = field(default_factory=dict)
    sizes: tuple[Size, ...] = ()
    names: tuple[str, ...] = ()

    @property
    def axes(self) -> dict[Axis, int]:
        """Each axis that varies, and its place in `sizes`."""
        return {
            (position, axis): self.sizes.index(rule)
            for position, rules in self.rules.items()
            for axis, rule in enumerate(rules)
            if isinstance(rule, Size)
        }

    def values(self, shapes: Sequence[Shape]) -> list[int]:
        """The sizes of a call, which must keep to the rules."""
        seen: dict[Size, tuple[int, str]] = {}
        for position, rules in self.rules.items():
            name, shape = self.input_names[position], shapes[position]
            if len(rules) != len(shape):
                raise ValueError(f"input {name!r} has shape {shape}, and sizes= gives it {len(rules)} axes")
            for axis, (rule, size) in enumerate(zip(rules, shape, strict=True)):
                where = f"axis {axis} of input {name!r}"
                if isinstance(rule, Size):
                    # Not `in`, which would compare a size that varies with each value in turn.
                    if not rule.low <= size <= rule.high or size % rule.multiple_of:
                        raise ValueError(f"{where} is {size}, and must be {rule.rule}")
                    first, other = seen.setdefault(rule, (size, where))
                    if size != first:
                        raise ValueError(f"{where} is {size}, and must equal {other}, which is {first}")
                elif rule not in (None, size):
                    raise ValueError(f"{where} is {size}, and must be {rule}")
        return [seen[size][0] for size in self.sizes]


def checked_sizes(sizes: Any) -> Sizes:
    if not isinstance(sizes, Mapping):
        raise TypeError(f"sizes= must map names to shapes or to wo.Size, got {type(sizes).__name__}")
    for name, given in sizes.items():
        is_shape = isinstance(given, tuple | list) and all(map(_is_rule, given))
        if not isinstance(name, str) or not (is_shape or isinstance(given, Size)):
            raise TypeError(
                "sizes= must map an input's name to a tuple of wo.Size, integers and None, or the name of a model's"
                f" dimension to a wo.Size; got {name!r}: {given!r}"
            )
    return {name: given if isinstance(given, Size) else tuple(given) for name, given in sizes.items()}


def _is_rule(rule: Any) -> bool:
    return rule is None or isinstance(rule, Size) or (hasattr(rule, "__index__") and not isinstance(rule, bool))


def declare(function: Callable[..., Any], arguments: Any, sizes: Sizes) -> Declared:
    """`arguments` is from `trees.flatten_call`. A model's `inputs` may give their dimensions names."""
    sizes, names = checked_sizes(sizes), trees.input_names(function, arguments)
    ports = getattr(inspect.unwrap(function), "inputs", None)
    labels = {port.name: port.shape or () for port in ports if hasattr(port, "shape")} if type(ports) is tuple else {}
    dimensions = list(dict.fromkeys(each for shape in labels.values() for each in shape if isinstance(each, str)))
    for name, given in sizes.items():
        if isinstance(given, Size) and name in names and name not in dimensions:
            raise ValueError(f"sizes= needs a tuple for input {name!r}, with an item for each of its axes")
        kind, known = ("dimension", dimensions) if isinstance(given, Size) else ("array input", names)
        if name not in known and (isinstance(given, Size) or name not in trees.optional_parameters(function)):
            raise ValueError(f"sizes= names no {kind} {name!r}; there are {', '.join(known) or 'none'}")

    rules: dict[int, Sequence[Rule]] = {}
    titles = {given: name for name, given in reversed(list(sizes.items())) if isinstance(given, Size)}
    for position, name in enumerate(names):
        named = [size if isinstance(size := sizes.get(label), Size) else None for label in labels.get(name, ())]
        if isinstance(shape := sizes.get(name), tuple):
            rules[position] = shape
            if len(named) == len(shape):
                rules[position] = [other if own is None else own for own, other in zip(shape, named, strict=True)]
        elif any(named):
            rules[position] = named
    found = {}
    for position, own in rules.items():
        for axis, rule in enumerate(own):
            if isinstance(rule, Size) and rule not in found:
                found[rule] = titles.get(rule) or f"{names[position]}.shape[{axis}]"
    return Declared(names, rules, tuple(found), tuple(found.values()))
