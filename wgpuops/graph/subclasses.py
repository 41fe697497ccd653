"""Instances of subclasses of dict, list and tuple, taken apart and rebuilt as they are stored.

Their own methods are passed over: a constructor may take anything, and items and attributes may come from anywhere.
"""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple


class Subclass(NamedTuple):
    """All of an instance but its keys and its parts, which are its items and then the attributes in `own`."""

    kind: type[Any]
    own: tuple[str, ...] = ()
    # The attributes that are the items of the same name.
    mirrored: tuple[str, ...] = ()
    # As after `self.__dict__ = self`.
    is_own_namespace: bool = False

    def build(self, keys: Sequence[Any] | None, parts: list[Any]) -> Any:
        kind, count = self.kind, len(parts) - len(self.own)
        items = parts[:count] if keys is None else dict(zip(keys, parts[:count], strict=True))
        try:
            built: Any = _filled(kind, items)
        except TypeError:  # Only a type that is written in C can make its instances.
            built = kind(items)
        if self.is_own_namespace:
            object.__setattr__(built, "__dict__", built)
        for name, value in zip(self.own, parts[count:], strict=True):
            object.__setattr__(built, name, value)
        for name in self.mirrored:
            object.__setattr__(built, name, dict.__getitem__(built, name))
        return built


def take_apart(value: Any) -> tuple[Subclass, list[Any] | None, list[Any]]:
    """Its form, its keys if it is a dict, and its parts."""
    kind = type(value)
    if isinstance(value, dict):
        named = dict(_stored_as(kind).items(value))
        keys, items = list(named), list(named.values())
        if kind.__dictoffset__ and value.__dict__ is value:
            return Subclass(kind, is_own_namespace=True), keys, items
    else:
        named, keys, items = {}, None, list(_stored_as(kind).__iter__(value))
    state: Any = object.__getstate__(value)
    attributes = (state[0] or {}) | state[1] if isinstance(state, tuple) else state or {}
    mirrored = tuple(name for name, each in attributes.items() if name in named and named[name] is each)
    own = {name: each for name, each in attributes.items() if name not in mirrored}
    return Subclass(kind, tuple(own), mirrored), keys, [*items, *own.values()]


def _stored_as(kind: type[Any]) -> Any:
    return next(base for base in (OrderedDict, dict, list, tuple) if issubclass(kind, base))


def _filled(kind: type[Any], items: Any) -> Any:
    if (base := _stored_as(kind)) is tuple:
        return tuple.__new__(kind, items)
    built = base.__new__(kind)
    if base is list:
        list.extend(built, items)
    else:
        for key, item in items.items():
            base.__setitem__(built, key, item)
    return built
