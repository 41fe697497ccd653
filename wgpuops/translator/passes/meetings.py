"""Refuses warp functions that may have to meet across branches.

On NVIDIA's GPUs, lanes that take opposite branches wait for each other at calls of one kind with one mask. In WGSL
they meet only at the same call. The two agree if each warp takes a branch as a whole, so this works out which do.
"""

import math
from collections.abc import Hashable, Iterable, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

from wgpuops.translator import ir

_WARP = 32
_REFUSAL = (
    "lanes of one warp may wait at this call for others in another branch, which WGSL cannot do; "
    "move the call out of the branches, or give each branch a mask of its own lanes"
)


class _Spread(NamedTuple):
    """How a value differs among the lanes of a warp."""

    # It is the same throughout each aligned run of this many lanes.
    run: int = _WARP
    # It is the lane's number, plus something that they share.
    counts: bool = False
    # Its number, or else something that only copies of it have. None if there is neither.
    identity: Hashable = None

    def joined(self, other: "_Spread") -> "_Spread":
        identity = self.identity if self.identity == other.identity else None
        return _Spread(min(self.run, other.run), self.counts and other.counts, identity)


_LANE, _SCATTERED = _Spread(1, counts=True), _Spread(1)
# Each with its mask's identity.
_Meetings = dict[tuple[ir.Meeting, Hashable], None]


def check_meetings(module: ir.Module) -> None:
    everything = [each for function in module.functions for each in ir.statements(function.body)]
    if not any(isinstance(each, ir.Meeting) for each in everything):
        return
    _Call(module.entry, [_Spread()] * len(module.entry.parameters), {})
    for block in [*(each.body for each in module.functions), *(x for each in everything for x in each.blocks)]:
        for marker, following in pairwise(block):
            if isinstance(marker, ir.Meeting):
                following.comment = marker.comment or following.comment
                following.remark = marker.remark or following.remark
        block[:] = [each for each in block if not isinstance(each, ir.Meeting)]


def _refuse_pairs(first: _Meetings, second: _Meetings, run: int) -> None:
    waiting = {(each.kind, mask) for each, mask in first if each.width > run and mask is not None}
    for each, mask in second:
        if each.width > run and (each.kind, mask) in waiting:
            raise each.at.error(_REFUSAL)


def _operated(symbol: str, left: _Spread, right: _Spread) -> _Spread:
    if right.counts and not left.counts:
        mirrored = {"+": "+", "&": "&", "<": ">", ">": "<", "<=": ">=", ">=": "<="}
        return _operated(mirrored[symbol], right, left) if symbol in mirrored else _SCATTERED
    if not left.counts or right.run < _WARP:
        return _Spread(min(left.run, right.run))
    if not isinstance(number := right.identity, int):
        return _LANE if symbol in ("+", "-") else _SCATTERED
    if (symbol in ("+", "-", "%") and number % _WARP == 0) or (symbol == "&" and number % _WARP == _WARP - 1):
        return _LANE
    steps = {"/": number, "&": number, "<": number, ">=": number, "<=": number + 1, ">": number + 1}
    return _Spread(math.gcd(1 << (number & 63) if symbol == ">>" else steps.get(symbol, 1), _WARP))


def _are_rivals(first: ir.Expression, second: ir.Expression) -> bool:
    """As in `if (odd) ...; if (!odd) ...`, or `if (part == 0) ...; if (part == 1) ...`."""
    if isinstance(first, ir.Operator) and isinstance(second, ir.Operator) and first != second:
        is_other_case = first.symbol == second.symbol == "==" and first.operands[0] == second.operands[0]
        if is_other_case or first.operands == second.operands:
            return True
    return ir.opposite(first) == second or ir.opposite(second) == first


def _together(values: Iterable[_Spread]) -> _Spread:
    return _Spread(min((each.run for each in values), default=_WARP))


class _Call:
    """One function, given such arguments. A variable has one spread, which covers all that is assigned to it."""

    def __init__(self, function: ir.Function, arguments: Sequence[_Spread], calls: "dict[Hashable, _Call]") -> None:
        self._calls, self._function = calls, function
        # The function itself stands for its result.
        self._variables: dict[Hashable, _Spread] = dict(zip(function.parameters, arguments, strict=True))
        # How many lanes go together: where a variable is declared, and into the blocks of a statement.
        self._runs: dict[Hashable, int] = {}
        self._met: dict[ir.Statement, _Meetings] = {}
        before = None
        while before != (state := (dict(self._variables), dict(self._runs))):
            before = state
            self._follow(function.body, _WARP, None)
        self._meetings = self._check(function.body, {})

    def _assign(self, variable: Hashable, value: _Spread, run: int = _WARP) -> None:
        value = value if run >= self._runs.get(variable, _WARP) else _Spread(min(value.run, run))
        self._variables[variable] = value.joined(self._variables.get(variable, value))

    def _follow(self, block: list[ir.Statement], run: int, loop: ir.Statement | None) -> None:
        for statement in block:
            met = self._met[statement] = {}
            values = [self._value(each, met) for each in statement.values]
            match statement:
                case ir.Meeting():
                    met[statement, values[0].identity] = None
                case ir.Declare():
                    self._runs[statement.variable] = run
                    for value in values:
                        self._assign(statement.variable, value)
                case ir.Assign():
                    is_whole = isinstance(statement.values[0], ir.Name)
                    self._assign(ir.root(statement.values[0]), values[1] if is_whole else _together(values), run)
                case ir.Return() if values:
                    self._assign(self._function, values[0], run)
                case ir.Break() | ir.Continue():
                    self._runs[loop] = min(run, self._runs[loop])
                case ir.If() | ir.Switch() | ir.Loop():
                    inside = min(run, _together(values).run, self._runs.get(statement, _WARP))
                    self._runs[statement] = inside
                    for each in statement.blocks:
                        self._follow(each, inside, loop if isinstance(statement, ir.If) else statement)

    def _value(self, value: ir.Expression, met: _Meetings) -> _Spread:
        match value:
            case ir.Literal():
                return _Spread(identity=value.value)
            case ir.Name(variable=variable) if variable.is_id:
                return {"local_index": _LANE, "group_id": _Spread()}.get(variable.name, _SCATTERED)
            case ir.Member(operands=(ir.Name(variable=variable),), name="x") if variable.is_id:
                return _Spread() if variable.name == "group_id" else _LANE
            case ir.Name(variable=variable) if variable.space in ("storage", "workgroup"):
                return _Spread(identity=variable)
            case ir.Name(variable=variable):
                is_own = variable.space == "private" and variable.written
                found = _SCATTERED if is_own else self._variables.get(variable, _Spread())
                return found._replace(identity=(self, variable)) if found == _Spread() else found
        if not isinstance(value, ir.Operation):
            return _Spread()
        operands = [self._value(each, met) for each in value.operands]
        match value:
            case ir.Convert():
                return operands[0]
            case ir.Operator() if len(operands) == 2:
                return _operated(value.symbol, *operands)
            case ir.Call(function=ir.Function() as function):
                return self._call(function, value.operands, operands, met)
            case ir.Call() if ir.has_effect(value):
                return _SCATTERED
            case ir.Member() | ir.Index() if all(each.identity is not None for each in operands):
                return _Spread(identity=(*(each.identity for each in operands), getattr(value, "name", "")))
        return _together(operands)

    def _call(
        self, function: ir.Function, operands: Sequence[ir.Expression], arguments: list[_Spread], met: _Meetings
    ) -> _Spread:
        if function.collective:  # Its result differs only as the lanes that it reads do.
            return _together(x for x, at in zip(arguments[1:], function.parameters[1:], strict=True) if not at.is_id)
        if (key := (function, *arguments)) not in self._calls:
            self._calls[key] = _Call(function, arguments, self._calls)
        call = self._calls[key]

        def outside(identity: Hashable) -> Hashable:
            """What the function works out for itself, such as `__activemask()`, is another value at each call."""
            return None if isinstance(identity, tuple) and identity[0] is call else identity

        met |= {(each, outside(mask)): None for each, mask in call._meetings}
        for operand, parameter in zip(operands, function.parameters, strict=True):
            if isinstance(operand, ir.Operator) and ir.is_address(operand):
                self._assign(ir.root(operand.operands[0]), _Spread(call._variables[parameter].run))
        result = call._variables.get(function, _Spread())
        return result._replace(identity=outside(result.identity))

    def _check(self, block: list[ir.Statement], after: _Meetings) -> _Meetings:
        """Gives the meetings in the block. `after` are those that follow it."""
        met: _Meetings = {}
        later: list[tuple[ir.Expression, _Meetings]] = []
        for statement in reversed(block):
            sides = [self._check(each, met | after) for each in statement.blocks]
            if isinstance(statement, ir.If | ir.Switch) and any(sides):
                condition = statement.values[0]
                pairs = [*combinations(sides, 2), *((sides[0], x) for at, x in later if _are_rivals(condition, at))]
                for body, side in zip(statement.blocks, sides, strict=True):
                    pairs += [] if ir.falls_through(body) else [(side, met | after)]
                for first, second in pairs:
                    _refuse_pairs(first, second, self._value(condition, {}).run)
                later.append((condition, sides[0]))
            for each in (self._met[statement], *sides):
                met |= each
        return met
