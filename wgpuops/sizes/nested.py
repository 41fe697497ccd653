"""Finds and replaces the sizes in tuples, lists, dicts and dataclasses, at any depth."""

import dataclasses
from collections.abc import Callable, Sequence
from operator import is_
from typing import Any, TypeVar

from wgpuops.sizes.formulas import Computed
from wgpuops.sizes.symbols import Integer, Real

Tree = TypeVar("Tree")
_SIZES = (Integer, Real, Computed)
_LEAVES = (int, str, float, bool, bytes, type(None))


def mapped(tree: Any, change: Callable[[Any], Any]) -> Any:
    """With `change` applied to each symbol and `Computed`. A part that holds none stays the same object."""
    kind = type(tree)
    if kind in _LEAVES:
        return tree
    if kind in _SIZES:
        return change(tree)
    if isinstance(tree, tuple | list):
        items = [each if type(each) is int else mapped(each, change) for each in tree]
        return tree if all(map(is_, items, tree)) else kind._make(items) if hasattr(kind, "_make") else kind(items)
    if kind is dict:
        values = mapped(old := list(tree.values()), change)
        return tree if values is old else dict(zip(tree, values, strict=True))
    if dataclasses.is_dataclass(kind):
        named = {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)}
        return tree if (fields := mapped(named, change)) is named else dataclasses.replace(tree, **fields)
    return tree


def varies(tree: object) -> bool:
    """Whether it holds a number that follows the sizes."""
    if type(tree) is int or type(tree) is Computed:
        return type(tree) is Computed
    return mapped(tree, lambda each: None if type(each) is Computed or each.scope.is_open else each) is not tree


def typical(tree: Tree) -> Tree:
    """As in the call being traced, with no guard. Only for a choice of speed, where every answer is right."""
    return mapped(tree, lambda symbol: symbol.value)  # type: ignore[no-any-return]


def pinned(tree: Tree) -> Tree:
    """As in the call being traced, after which the plan serves only the sizes that give the same."""
    return mapped(tree, lambda symbol: symbol.pin())  # type: ignore[no-any-return]


def evaluated(tree: Tree, values: Sequence[Any]) -> Tree:
    """A part of a plan, at the sizes that gave these values."""
    if isinstance(tree, Computed):
        return values[tree.index]  # type: ignore[no-any-return]
    return mapped(tree, lambda each: values[each.index])  # type: ignore[no-any-return]
