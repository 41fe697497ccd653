"""Arguments and results that are instances of subclasses of dict, list and tuple."""

import time
from collections import Counter, OrderedDict, defaultdict, namedtuple

import pytest

import wgpuops as wo
from support.calls import f32


class Batch(dict):
    scale = 1


class Ordered(OrderedDict):
    scale = 1


class Defaulting(defaultdict):
    scale = 1


class Row(list):
    scale = 1


class Pair(namedtuple("Pair", "x y")):
    scale = 1


class Slotted(dict):
    __slots__ = ("scale",)


class Namespace(dict):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.__dict__ = self


class Mirrored(dict):
    def __init__(self, **items):
        super().__init__(items)
        vars(self).update(items)


class Doubling(dict):
    def __init__(self, x):
        super().__init__(x=x * 2)

    def __getitem__(self, key):
        return super().__getitem__(key) + 1

    def values(self):
        return [self[key] for key in self]


HOLDERS = {
    "dict": lambda x: Batch({0: x}),
    "OrderedDict": lambda x: Ordered({0: x}),
    "defaultdict": lambda x: Defaulting(None, {0: x}),
    "slots": lambda x: Slotted({0: x}),
    "own namespace": lambda x: Namespace({0: x}),
    "list": lambda x: Row([x]),
    "named tuple": lambda x: Pair(x, None),
}


@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
def test_attributes_go_in_and_come_out(holder):
    @wo.compile
    def scaled(given):
        result = holder(given[0] * given.scale)
        result.scale = given.scale + 1
        return result

    given = holder(f32(1, 2))
    for scale in (3, 4, f32(5), f32(6)):
        given.scale = scale
        result = scaled(given)
        assert type(result) is type(given)
        assert result[0].tolist() == (f32(1, 2) * scale).tolist() and result.scale == scale + 1


def test_a_change_to_the_class_is_seen(monkeypatch):
    scaled = wo.compile(lambda batch: batch["x"] * batch.scale)
    assert scaled(Batch(x=f32(2))).tolist() == [2]
    monkeypatch.setattr(Batch, "scale", 5)
    assert scaled(Batch(x=f32(2))).tolist() == [10]


def test_its_own_methods_run_only_when_the_function_calls_them():
    assert wo.compile(lambda given: given["x"])(Doubling(f32(3))).tolist() == [7]
    assert wo.compile(lambda x: Doubling(x))(f32(3))["x"].tolist() == [7]


@pytest.mark.parametrize("kind", [Mirrored, Namespace])
def test_an_attribute_that_is_an_item_stays_that_item(kind):
    @wo.compile
    def step(given):
        given.x += 1
        return kind(y=given["x"] * 2)

    result = step(given := kind(x=f32(1)))
    assert given.x.tolist() == [2] and result.y is result["y"] and result.y.tolist() == [4]


@pytest.mark.parametrize("name", ["scale", "new"])
def test_rebinding_an_attribute_raises(name):
    given = Batch(x=f32(1))
    given.scale = 2
    with pytest.raises(TypeError, match="rebinds"):
        wo.compile(lambda batch: setattr(batch, name, batch["x"] + 1))(given)


@pytest.mark.parametrize(
    "value", [OrderedDict(b=1, a=2), OrderedDict(), Batch(), Counter("aab"), time.struct_time(range(9))], ids=repr
)
def test_the_standard_ones_come_back_as_they_were(value):
    _, result = wo.compile(lambda x, value: (x + 1, value))(f32(1), value)
    assert repr(result) == repr(value) and type(result) is type(value)
