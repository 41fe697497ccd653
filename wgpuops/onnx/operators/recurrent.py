"""RNN, GRU and LSTM. One product covers the inputs of every step; each step then adds a product with the state."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from wgpuops import ops
from wgpuops.onnx.operators.registry import operator, precise
from wgpuops.ops import Array
from wgpuops.ops.positions import below

# Each function of (x, alpha, beta), and the defaults of those that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Array], tuple[float, ...]]] = {
    "affine": (lambda x, alpha, beta: alpha * x + beta, (1.0, 0.0)),
    "elu": (lambda x, alpha: ops.where(x >= 0, x, alpha * ops.expm1(x)), (1.0,)),
    "hardsigmoid": (lambda x, alpha, beta: ops.clip(alpha * x + beta, 0.0, 1.0), (0.2, 0.5)),
    "leakyrelu": (ops.leaky_relu, (0.01,)),
    "relu": (ops.relu, ()),
    "scaledtanh": (lambda x, alpha, beta: alpha * ops.tanh(beta * x), (1.0, 1.0)),
    "sigmoid": (ops.sigmoid, ()),
    "softplus": (ops.softplus, ()),
    "softsign": (lambda x: x / (1 + abs(x)), ()),
    "tanh": (ops.tanh, ()),
    "thresholdedrelu": (lambda x, alpha: ops.where(x > alpha, x, 0.0), (1.0,)),
}


class _Cell(NamedTuple):
    """One direction's parameters. Each method takes a step's projected input and the states, and gives the next."""

    weight: Array
    bias: Array | None
    peepholes: Array | None
    activations: Sequence[Callable[[Array], Array]]
    clip: float | None
    # GRU's linear_before_reset, or LSTM's input_forget.
    is_variant: bool

    def _gate(self, number: int, x: Array) -> Array:
        return self.activations[number](x if self.clip is None else ops.clip(x, -self.clip, self.clip))

    def plain(self, x: Array, hidden: Array) -> tuple[Array, ...]:
        return (self._gate(0, x + ops.linear(hidden, self.weight, self.bias)),)

    def gated(self, x: Array, hidden: Array) -> tuple[Array, ...]:
        size = hidden.shape[1]
        gates, rest = slice(2 * size), slice(2 * size, None)

        def product(state: Array, rows: slice) -> Array:
            return ops.linear(state, self.weight[rows], None if self.bias is None else self.bias[rows])

        both = self._gate(0, x[:, gates] + product(hidden, gates))
        update, reset = both[:, :size], both[:, size:]
        recalled = reset * product(hidden, rest) if self.is_variant else product(reset * hidden, rest)
        return ((1 - update) * self._gate(1, x[:, rest] + recalled) + update * hidden,)

    def long_term(self, x: Array, hidden: Array, memory: Array) -> tuple[Array, ...]:
        size, sums = hidden.shape[1], x + ops.linear(hidden, self.weight, self.bias)

        def gate(number: int, seen: Array) -> Array:
            part = slice(number * size, (number + 1) * size)
            return self._gate(
                0, sums[:, part] if self.peepholes is None else sums[:, part] + self.peepholes[part] * seen
            )

        admitted = gate(0, memory)
        memory = (1 - admitted if self.is_variant else gate(2, memory)) * memory + admitted * self._gate(
            1, sums[:, 3 * size :]
        )
        return gate(1, memory) * self.activations[2](memory), memory


# The step, the number of states, and the default activations.
_KINDS: dict[str, tuple[Callable[..., tuple[Array, ...]], int, list[str]]] = {
    "RNN": (_Cell.plain, 1, ["Tanh"]),
    "GRU": (_Cell.gated, 1, ["Sigmoid", "Tanh"]),
    "LSTM": (_Cell.long_term, 2, ["Sigmoid", "Tanh", "Tanh"]),
}


def _functions(names: Sequence[str], *settings: Sequence[float]) -> Iterator[Callable[[Array], Array]]:
    """Alphas and betas go, in order, to the functions that take them."""
    remaining = list(map(iter, settings))
    for name in names:
        function, defaults = _ACTIVATIONS[name.lower()]
        numbers = list(map(next, remaining, defaults))
        yield functools.partial(lambda function, numbers, x: function(x, *numbers), function, numbers)


def _refuse_activations(attributes: Mapping[str, Any], _: Sequence[Any]) -> str | None:
    unknown = [name for name in attributes.get("activations", ()) if name.lower() not in _ACTIVATIONS]
    return f"the activation {unknown[0]}" if unknown else None


def _recurrent(
    kind: str,
    x: Array,
    weight: Array,
    recurrence: Array,
    bias: Array | None = None,
    lengths: Array | None = None,
    hidden: Array | None = None,
    memory: Array | None = None,
    peepholes: Array | None = None,
    *,
    direction: Literal["forward", "reverse", "bidirectional"],
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    hidden_size: int = 0,
    input_forget: int = 0,
    layout: Literal[0, 1] = 0,
    linear_before_reset: int = 0,
) -> tuple[Array, ...]:
    step, state_count, usual = _KINDS[kind]
    ways = {"forward": [1], "reverse": [-1], "bidirectional": [1, -1]}[direction]
    functions = list(_functions(activations or usual * 2, activation_alpha, activation_beta))
    x, *starts = (each.swapaxes(0, 1) if layout and each is not None else each for each in (x, hidden, memory))  # type: ignore[assignment]
    (length, batch, _), (directions, rows, size) = x.shape, recurrence.shape
    if directions != len(ways) or not length:
        raise ValueError(f"an input of shape {x.shape} and weights of shape {recurrence.shape} do not run {direction}")
    if lengths is not None:
        lengths = ops.asarray(below(kind, lengths, length + 1, "sequence length"))
    outputs, ends = [], []
    for number, way in enumerate(ways):
        biases = (None, None) if bias is None else (bias[number, :rows], bias[number, rows:])
        projected = ops.linear(precise(x), weight[number], biases[0])
        own = None if peepholes is None else peepholes[number]
        is_variant = bool(input_forget or linear_before_reset)
        cell = _Cell(recurrence[number], biases[1], own, functions[number * len(usual) :], clip, is_variant)
        states = [ops.zeros((batch, size)) if each is None else precise(each[number]) for each in starts[:state_count]]
        seen = []
        for time in range(length)[::way]:
            following = step(cell, projected[time], *states)
            seen.append(following[0])
            if lengths is not None:
                following = tuple(
                    ops.where(lengths[:, None] > time, *pair) for pair in zip(following, states, strict=True)
                )
            states = list(following)
        outputs.append(ops.stack(seen[::way]))
        ends.append(states)
    result, finals = ops.stack(outputs, axis=1), [ops.stack(list(each)) for each in zip(*ends, strict=True)]
    if lengths is not None:
        result = ops.where(ops.arange(length)[:, None, None, None] < lengths[:, None], result, 0.0)
        finals = [ops.where(lengths[:, None] > 0, each, 0.0) for each in finals]
    return (result.transpose(2, 0, 1, 3), *(each.swapaxes(0, 1) for each in finals)) if layout else (result, *finals)


for _name in _KINDS:
    operator(_name, refusal=_refuse_activations)(functools.partial(_recurrent, _name))
