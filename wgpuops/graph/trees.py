"""Arguments and results as nested tuples, lists and dicts, taken apart into their arrays and the rest."""

import dataclasses
import functools
import inspect
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from wgpuops.graph.subclasses import Subclass, take_apart
from wgpuops.ops.arrays import Array
from wgpuops.sizes import Symbol, pinned

MAX_DEPTH = 64
# A structure is None for an array, or this for one that stands for a NumPy scalar.
_SCALAR = "scalar"
_ARRAY_TYPES = (Array, np.ndarray)
_CONTAINERS = (dict, tuple, list)


def is_array(value: object) -> bool:
    """Whether this is data, such as a NumPy array or a torch tensor, rather than a setting."""
    return isinstance(value, _ARRAY_TYPES) or (hasattr(type(value), "__array__") and not np.isscalar(value))


def flatten(value: Any, arrays: list[Any], depth: int = 0) -> Any:
    """Append the arrays in `value` to `arrays`, and return the rest. Equal structures stand for the same call."""
    kind = type(value)
    if kind is Array or (kind is not tuple and kind is not dict and is_array(value)):
        arrays.append(value)
        return _SCALAR if kind is Array and value._is_scalar else None
    if depth > MAX_DEPTH:
        raise ValueError(f"compile: arguments and results may be nested at most {MAX_DEPTH} deep")
    if not isinstance(value, _CONTAINERS):
        return _Setting(value.pin() if isinstance(value, Symbol) else value)
    form, keys, parts = _opened(value)
    if keys is not None:
        keys = tuple([key if type(key) is str else _Setting(pinned(key)) for key in keys])
    return form, keys, tuple([flatten(part, arrays, depth + 1) for part in parts])


def _opened(container: Any) -> tuple[Any, Iterable[Any] | None, Collection[Any]]:
    """Its type or `Subclass`, its keys if it has any, and its parts."""
    kind = type(container)
    if kind is tuple or kind is list:
        return kind, None, container
    if kind is dict or kind is defaultdict:
        return dict, container, container.values()
    return take_apart(container)


def flatten_call(function: object, args: tuple[Any, ...], kwargs: dict[str, Any], arrays: list[Any]) -> Any:
    """A function with `arrange_arguments`, such as an ONNX model, first names, checks and converts its arguments."""
    arrange = getattr(function, "arrange_arguments", None)
    if arrange is None and not kwargs:
        # The usual call, of arrays alone, is settled here in a third of the time.
        for each in args:
            if (type(each) is not Array or each._is_scalar) and type(each) is not np.ndarray:
                break
        else:
            arrays += args
            return of_arrays(len(args))
    return flatten(arrange(args, kwargs) if arrange else (args, kwargs), arrays)


@functools.cache
def of_arrays(count: int) -> Any:
    return flatten(((np.empty(0),) * count, {}), [])


def unflatten(structure: Any, arrays: Iterator[Any]) -> Any:
    if structure is None:
        return next(arrays)
    if structure is _SCALAR:
        scalar = next(arrays)
        if type(scalar) is Array:
            scalar._is_scalar = True
        return scalar
    if type(structure) is _Setting:
        return structure.value
    form, keys, children = structure
    parts = [next(arrays) if child is None else unflatten(child, arrays) for child in children]
    if type(form) is Subclass:
        return form.build(keys and _plain(keys), parts)
    return form(parts) if keys is None else dict(zip(_plain(keys), parts, strict=True))


def paths(structure: Any, prefix: tuple[Hashable, ...] = ()) -> Iterator[tuple[Hashable, ...]]:
    """For each array, the keys, field names and positions that lead to it."""
    if structure in (None, _SCALAR):
        yield prefix
    elif type(structure) is not _Setting:
        for label, child in zip(_labels(structure), structure[2], strict=True):
            yield from paths(child, (*prefix, label))


def _labels(structure: Any) -> list[Any]:
    """The key, field name or position of each item, then the name of each attribute."""
    form, keys, children = structure
    kind, own = form[:2] if type(form) is Subclass else (form, ())
    return [*_plain(keys or getattr(kind, "_fields", range(len(children) - len(own)))), *own]


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # Some built-in functions have no signature.
        return []


def optional_parameters(function: Callable[..., Any]) -> list[str]:
    return [each.name for each in _parameters(function) if each.default is None]


def input_names(function: Callable[..., Any], arguments: Any) -> list[str]:
    """A name for each array of a call, from its parameter and the keys that lead to it."""
    parameters = _parameters(function)
    positional = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    by_position: Mapping[Hashable, str] = dict(enumerate(positional))
    return distinct_names(
        (key if is_keyword else by_position.get(key, f"input_{key}"), *rest)
        for is_keyword, key, *rest in paths(arguments)
    )


def distinct_names(routes: Iterable[Sequence[Hashable]]) -> list[str]:
    names: dict[str, None] = {}
    for route in routes:
        name = ".".join(map(str, route))
        while name in names:
            name += "_"
        names[name] = None
    return list(names)


def first_change(structure: Any, value: Any, arrays: Iterator[Any], name: str = "") -> str | None:
    """The name of the first container in `value` that is no longer as `unflatten` made it of these arrays."""
    if structure in (None, _SCALAR):
        return None if value is next(arrays) else name
    if type(structure) is _Setting:
        return None if _Setting(value) == structure else name
    form, keys, children = structure
    form_now, keys_now, parts = _opened(value) if isinstance(value, _CONTAINERS) else (None, None, ())
    if form_now != form or len(parts) != len(children) or list(keys_now or ()) != _plain(keys or ()):
        what = (
            f"items or attributes of a {form.kind.__name__}"
            if type(form) is Subclass
            else f"items of a {form.__name__}"
        )
        return f"the {what} among its arguments"
    changes = (
        first_change(child, part, arrays, f"item {label!r} of an argument")
        for child, label, part in zip(children, _labels(structure), parts, strict=True)
    )
    return next(filter(None, changes), None)


def _plain(keys: Iterable[Any]) -> list[Any]:
    return [key.value if type(key) is _Setting else key for key in keys]


def settings(structure: Any) -> Iterator[object]:
    if type(structure) is _Setting:
        yield structure.value
    elif structure not in (None, _SCALAR):
        for child in structure[2]:
            yield from settings(child)


def classes(structure: Any) -> Iterator[type]:
    """The subclasses among its containers. A function can read their members through the instances."""
    if type(structure) is tuple:
        form, _, children = structure
        if type(form) is Subclass:
            yield form.kind
        for child in children:
            yield from classes(child)


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(_is_plain, value))
    hashing: object = type(value).__hash__
    is_record = dataclasses.is_dataclass(type(value)) and hashing not in (None, object.__hash__)
    return is_record or isinstance(value, Number | str | slice | None)


def exact(value: Any) -> Any:
    """Equal only for values that a function cannot tell apart."""
    kind = type(value)
    if isinstance(value, float | np.floating):
        return kind, float(value).hex()
    if isinstance(value, complex):
        return kind, value.real.hex(), value.imag.hex()
    if isinstance(value, tuple | frozenset):
        return kind, (tuple if isinstance(value, tuple) else frozenset)(map(exact, value))
    if kind is slice:
        return kind, exact((value.start, value.stop, value.step))
    equality: object = kind.__eq__
    if equality is object.__eq__ or not (dataclasses.is_dataclass(kind) or hasattr(value, "__dict__")):
        return kind, value
    # An object's own equality may pass over a field, or over its type.
    names = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(kind) else vars(value)
    fields = [getattr(value, name, None) for name in names]
    return kind, value, tuple(exact(each) for each in fields if _is_plain(each))


class _Setting:
    """Anything that is not an array. Unlike with ==, 1, 1.0 and True differ, so do 0.0 and -0.0, and NaN is NaN."""

    __slots__ = ("key", "value")

    def __init__(self, value: object) -> None:
        self.value = value
        self.key = exact(value)

    def __eq__(self, other: object) -> bool:
        return type(other) is _Setting and self.key == other.key

    def __hash__(self) -> int:
        try:
            return hash(self.key)
        except TypeError:
            raise TypeError(
                "compile: an argument must be an array, a hashable setting, or a tuple, list or dict of those;"
                f" got {type(self.value).__name__}"
            ) from None
