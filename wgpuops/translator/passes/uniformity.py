"""Finds which branches every thread of a workgroup takes alike, at least as strictly as WGSL does."""

from dataclasses import dataclass, field
from enum import IntEnum

from wgpuops.translator import ir


class Level(IntEnum):
    UNIFORM = 0
    # Read by every thread from one place in writable memory: the same for all, but WGSL does not trust it.
    SHARED = 1
    BY_GLOBAL_ID = 2
    BY_THREAD = 3

    @property
    def varies(self) -> bool:
        return self > Level.SHARED


_BUILTINS = {"workgroup_id": Level.UNIFORM, "global_invocation_id": Level.BY_GLOBAL_ID}
_Levels = dict[ir.Variable, Level]


def _join(into: _Levels, other: _Levels) -> None:
    for variable, level in other.items():
        into[variable] = max(level, into.get(variable, level))


@dataclass
class _Jumps:
    """What the jumps out of one loop or switch carry with them."""

    is_loop: bool
    level: Level = Level.UNIFORM
    # The variables from outside it that it may change.
    changed: list[ir.Variable] = field(default_factory=list)
    variables: _Levels = field(default_factory=dict)


@dataclass
class _Activation:
    is_final: bool
    jumps: list[_Jumps] = field(default_factory=list)
    # How the threads that have already returned were chosen. Those that end the kernel are masked instead.
    returned: Level = Level.UNIFORM
    result: Level = Level.UNIFORM


def _final_functions(entry: ir.Function) -> list[ir.Function]:
    """Those in which a return ends the kernel: the entry point, and what it calls only as its last act."""
    calls = [x.function for f in ir.functions_from(entry) for x in ir.expressions_in(f.body) if isinstance(x, ir.Call)]
    found = [entry]
    while found[-1].body and isinstance(last := found[-1].body[-1], ir.Evaluate):
        callee = getattr(last.values[0], "function", None)
        if not isinstance(callee, ir.Function) or calls.count(callee) > 1:
            break
        found.append(callee)
    return found


class Uniformity:
    def __init__(self, entry: ir.Function) -> None:
        self.final = _final_functions(entry)
        # Which threads reach a statement; and that, together with what the statement evaluates.
        self.control: dict[ir.Statement, Level] = {}
        self.level: dict[ir.Statement, Level] = {}
        self._changes: dict[ir.Statement, set[ir.Variable]] = {}
        self._results: dict[tuple[ir.Function, tuple[Level, ...], Level], Level] = {}
        start = {each: _BUILTINS.get(each.builtin or "", Level.BY_THREAD) for each in entry.parameters}
        self._block(entry.body, start, Level.UNIFORM, _Activation(is_final=True))

    def _value(self, value: ir.Expression, variables: _Levels, control: Level) -> Level:
        if isinstance(value, ir.Name):
            variable = value.variable
            if variable.space == "pointer" or (variable.space == "private" and variable.written):
                return Level.BY_THREAD
            if variable.space in ("workgroup", "private") or (variable.space == "storage" and variable.written):
                return Level.SHARED
            return variables.get(variable, Level.UNIFORM)
        if not isinstance(value, ir.Operation):
            return Level.UNIFORM
        levels = tuple(self._value(each, variables, control) for each in value.operands)
        if isinstance(value, ir.Call) and isinstance(value.function, ir.Function):
            for each in value.operands:
                if isinstance(each, ir.Operator) and ir.is_address(each):
                    variables |= {written: Level.BY_THREAD for written in [ir.root(each.operands[0])] if written}
            return self._call(value.function, levels, control)
        if isinstance(value, ir.Call) and value.function == "atomicLoad":
            return max(*levels, Level.SHARED)
        return Level.BY_THREAD if ir.has_effect(value) else max(levels, default=Level.UNIFORM)

    def _changed(self, statement: ir.Statement) -> set[ir.Variable]:
        if statement not in self._changes:
            places = [
                x.operands[0]
                for x in ir.subexpressions(statement.values)
                if isinstance(x, ir.Operator) and ir.is_address(x)
            ]
            own = {root for x in places + statement.values[: isinstance(statement, ir.Assign)] if (root := ir.root(x))}
            self._changes[statement] = own.union(*(self._changed(each) for block in statement.blocks for each in block))
        return self._changes[statement]

    def _call(self, function: ir.Function, levels: tuple[Level, ...], control: Level) -> Level:
        if function.collective or not (function.pure or function.synchronises):
            return Level.BY_THREAD
        key = (function, levels, control)
        if key not in self._results:
            activation = _Activation(is_final=function in self.final)
            self._block(function.body, dict(zip(function.parameters, levels, strict=True)), control, activation)
            is_guarded = function.synchronises and ir.escapes(function.body[:-1], (ir.Return,))
            is_guarded |= function.synchronises and not any(isinstance(each, ir.Return) for each in function.body[-1:])
            self._results[key] = Level.BY_THREAD if is_guarded else activation.result
        return self._results[key]

    def _block(self, block: list[ir.Statement], variables: _Levels, control: Level, activation: _Activation) -> None:
        for statement in block:
            control = max(control, activation.returned)
            level = max([control, *(self._value(each, variables, control) for each in statement.values[::-1])])
            match statement:
                case ir.Declare():
                    variables[statement.variable] = level
                case ir.Assign() if isinstance(statement.values[0], ir.Name):
                    level = max(control, self._value(statement.values[1], variables, control))
                    variables[statement.values[0].variable] = level
                case ir.Assign() if variable := ir.root(statement.values[0]):
                    variables[variable] = level
                case ir.If():
                    before = {each: variables[each] for each in self._changed(statement) if each in variables}
                    self._block(statement.blocks[0], variables, level, activation)
                    then = {each: variables[each] for each in before}
                    variables |= before
                    self._block(statement.blocks[1], variables, level, activation)
                    _join(variables, then)
                case ir.Loop() | ir.Switch():
                    level = self._repeat(statement, variables, level, activation)
                case ir.Break() | ir.Continue():
                    jumps = next(j for j in reversed(activation.jumps) if j.is_loop or isinstance(statement, ir.Break))
                    jumps.level = max(jumps.level, control)
                    _join(jumps.variables, {each: variables[each] for each in jumps.changed})
                case ir.Return() if not activation.is_final:
                    activation.returned, activation.result = control, max(activation.result, level)
            self.control[statement] = max(control, self.control.get(statement, control))
            self.level[statement] = max(level, self.level.get(statement, level))

    def _repeat(self, statement: ir.Statement, variables: _Levels, level: Level, activation: _Activation) -> Level:
        jumps = _Jumps(isinstance(statement, ir.Loop), level, [x for x in self._changed(statement) if x in variables])
        activation.jumps.append(jumps)
        before = None
        while before != (state := ({x: variables[x] for x in jumps.changed}, jumps.level, activation.returned)):
            before, level = state, jumps.level
            joined = dict(state[0])
            for block in statement.blocks:
                variables |= {} if jumps.is_loop else state[0]
                self._block(block, variables, level, activation)
                _join(variables, jumps.variables)
                _join(joined, {each: variables[each] for each in jumps.changed})
            variables |= joined
            tested = [self._value(each, variables, level) for each in statement.values]
            jumps.level = max(jumps.level, activation.returned, *tested)
        activation.jumps.pop()
        return jumps.level
