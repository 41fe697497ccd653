"""Makes every thread reach every barrier, as WGSL demands.

Where the original lets some threads leave early, or calls a subgroup function in a branch, those threads go on with
a flag cleared: they meet the others at each barrier and change nothing. A branch on a value that all threads share,
but that WGSL cannot prove they share, is put to a vote. A barrier that only some threads reach is undefined
in the original, so all that matters is that it works when all do.
"""

from dataclasses import dataclass
from functools import reduce

from wgpuops.translator import ir
from wgpuops.translator.ir import opposite
from wgpuops.translator.lower.constants import zero
from wgpuops.translator.passes.uniformity import Level, Uniformity
from wgpuops.translator.types import BOOL, VOID

_FALSE = ir.Literal(BOOL, 0)
_JUMPS = (ir.Break, ir.Continue, ir.Return)
_Block = list[ir.Statement]


def make_uniform(module: ir.Module) -> None:
    entry = module.entry
    if not entry.synchronises:
        return
    functions = [each for each in module.functions if each.synchronises and not each.collective]
    for function in functions:
        _switch_to_ifs(function.body)
        for loop in ir.statements(function.body):
            if isinstance(loop, ir.Loop) and _barrier_in(loop):
                _continues_to_else(loop.blocks[0])
    analysis = Uniformity(entry)
    while _guard_to_return(entry.body, analysis):
        analysis = Uniformity(entry)
    for function in functions:
        for statement in ir.statements(function.body):
            if isinstance(statement, ir.If) and analysis.level.get(statement, Level.UNIFORM).varies:
                # GPUs let such barriers stand in for each other, which masking would not.
                sides = [_workgroup_barrier_in(each) for each in statement.blocks]
                if sides[0] and sides[1] and analysis.level[statement] > analysis.control[statement]:
                    raise sides[1].at.error("threads may wait at this barrier while others wait in the other branch")
    masker = _Masker(module, analysis)
    for function in reversed(functions):
        if function.body and function.body[0] in analysis.level:
            masker.function(function)


def _barrier_in(statement: ir.Statement) -> ir.Barrier | None:
    for each in ir.statements([statement]):
        if isinstance(each, ir.Barrier):
            return each
        call = each.values[-1] if each.values else None
        if isinstance(call, ir.Call) and isinstance(call.function, ir.Function) and call.function.synchronises:
            return call.function.barrier
    return None


def _workgroup_barrier_in(block: _Block) -> ir.Barrier | None:
    return next((each for each in ir.statements(block) if isinstance(each, ir.Barrier) and not each.subgroup), None)


def _switch_to_ifs(block: _Block) -> None:
    """Only branches and loops can be masked."""
    for position, switch in enumerate(block):
        for inner in switch.blocks:
            _switch_to_ifs(inner)
        if not isinstance(switch, ir.Switch) or not (_barrier_in(switch) or ir.escapes([switch], (ir.Return,))):
            continue
        if any(ir.escapes(each, (ir.Break,)) for each in switch.blocks):
            continue
        selector = ir.Variable("selector", switch.values[0].type)
        cases = list(zip(switch.labels, switch.blocks, strict=True))
        chain = next(body for labels, body in cases if None in labels)
        for labels, body in reversed([case for case in cases if None not in case[0]]):
            tests = [_both(ir.name(selector), "==", each) for each in labels if each]
            chain = [ir.If([reduce(lambda x, y: _both(x, "||", y), tests)], [body, chain])]
        block[position : position + 1] = [ir.Declare(switch.values, variable=selector), *chain]


def _continues_to_else(body: _Block) -> None:
    """`if (c) continue; rest` becomes `if (c) {} else { rest }`, after which the threads are together again."""
    for i, statement in enumerate(body):
        then = statement.blocks[0] if isinstance(statement, ir.If) else []
        if then and isinstance(then[-1], ir.Continue):
            then.pop()
            statement.blocks[1] += body[i + 1 :]
            del body[i + 1 :]
            _continues_to_else(statement.blocks[1])
            return


def _guard_to_return(body: _Block, analysis: Uniformity) -> bool:
    """A bounds test around the whole rest of a kernel is an early return by another spelling."""
    last = body[-1] if body else None
    if not isinstance(last, ir.If) or last.blocks[1] or analysis.level[last] != Level.BY_GLOBAL_ID:
        return False
    if not (barrier := _barrier_in(last)) or barrier.subgroup:
        return False
    body[-1:] = [ir.If([opposite(last.values[0])], [[ir.Return()], []]), *last.blocks[0]]
    return True


def _assigns_local(statement: ir.Statement) -> bool:
    target = ir.root(statement.values[0]) if isinstance(statement, ir.Assign) else None
    return target is not None and target.space == "function"


def _both(left: ir.Expression, symbol: str, right: ir.Expression) -> ir.Expression:
    return ir.Operator(BOOL, (left, right), symbol)


def _vote(condition: ir.Expression) -> ir.Expression:
    return ir.Call(BOOL, (condition,), "workgroup_any")


def _flag(name: str, value: ir.Expression, block: _Block) -> ir.Expression:
    variable = ir.Variable(name, BOOL)
    block.append(ir.Declare([value], variable=variable))
    return ir.name(variable)


@dataclass
class _MaskedLoop:
    # The threads that have left the loop, and those that have left this round of it.
    finished: ir.Expression
    skipping: ir.Expression


class _Masker:
    def __init__(self, module: ir.Module, analysis: Uniformity) -> None:
        self.analysis = analysis
        self.running = ir.name(module.active)
        # Whether any thread may have its flag cleared by now.
        self.masking = False
        self.loops: list[_MaskedLoop | None] = []
        self.current = module.entry
        # How the present function returns, if threads leave it at different times.
        self.leaving: _Block = []

    def function(self, function: ir.Function) -> None:
        self.current = function
        returns = [each for each in ir.statements(function.body) if isinstance(each, ir.Return)]
        if function not in self.analysis.final and any(self.analysis.control[each].varies for each in returns):
            return self._with_early_returns(function)
        end = 1 + max((i for i, statement in enumerate(function.body) if _barrier_in(statement)), default=-1)
        head, tail = self._block(function.body[:end]), function.body[end:]
        if self.masking and tail and function in self.analysis.final:
            tail = [ir.If([opposite(self.running)], [[ir.Return()], []]), *tail]
        elif self.masking and tail:
            last = tail[-1:] if isinstance(tail[-1], ir.Return) else []
            if ir.escapes(tail[: len(tail) - len(last)], (ir.Return,)):
                fallback = [] if function.result == VOID else [ir.Return([zero(function.result)])]
                tail = [ir.If([self.running], [tail, []]), *fallback]
            else:
                tail = self._block(tail[: len(tail) - len(last)]) + last
        function.body = head + tail
        return None

    def _with_early_returns(self, function: ir.Function) -> None:
        """Threads that return early are masked until the function's end."""
        start: _Block = []
        entered = _flag("entered", self.running, start)
        self.leaving = [ir.Assign([self.running, entered]), ir.Return()]
        if function.result != VOID:
            result = ir.Variable("result", function.result)
            start.append(ir.Declare(variable=result))
            self.leaving[1].values.append(ir.name(result))
        self.masking = True
        function.body = start + self._block(function.body)
        function.body += self._leave() if ir.falls_through(function.body) or function.result != VOID else []
        self.leaving = []

    def _leave(self) -> _Block:
        return [type(each)(list(each.values)) for each in self.leaving]

    def _returning(self, statement: ir.Statement) -> _Block:
        """Keeps the value that a return gives, in a function with early returns."""
        if not (self.leaving and statement.values):
            return []
        return [ir.If([self.running], [[ir.Assign([*self.leaving[1].values, *statement.values])], []])]

    def _block(self, block: _Block) -> _Block:
        result: _Block = []
        for statement in block:
            if _barrier_in(statement) or ir.escapes([statement], _JUMPS):
                self._steering(statement, result)
            elif self.masking:
                self._plain(statement, result)
            else:
                result.append(statement)
        return result

    def _guarded(self, statement: ir.Statement, result: _Block) -> None:
        last = result[-1] if result else None
        if isinstance(last, ir.If) and last.values[0] is self.running and not last.blocks[1]:
            last.blocks[0].append(statement)
        else:
            result.append(ir.If([self.running], [[statement], []]))

    def _plain(self, statement: ir.Statement, result: _Block) -> None:
        """One with no barrier in it and no jump out of it. What is uniform runs on all threads, to stay uniform."""
        varies = self.analysis.level[statement].varies
        if isinstance(statement, ir.Declare):
            calls = [x.function for x in ir.subexpressions(statement.values) if isinstance(x, ir.Call)]
            is_long = varies and any(isinstance(each, ir.Function) and not each.is_brief for each in calls)
            if not (is_long or any(map(ir.has_effect, statement.values))):
                result.append(statement)
                return
            result.append(ir.Declare(variable=statement.variable))
            self._guarded(ir.Assign([ir.name(statement.variable), *statement.values]), result)
        elif statement.blocks and not varies:
            statement.blocks = [self._inside(each) for each in statement.blocks]
            result.append(statement)
        elif not varies and _assigns_local(statement):
            result.append(statement)
        else:
            self._guarded(statement, result)

    def _inside(self, block: _Block) -> _Block:
        """A block of a plain statement, whose jumps stay within that statement."""
        result: _Block = []
        for statement in block:
            if isinstance(statement, _JUMPS):
                result.append(statement)
            else:
                self._plain(statement, result)
        return result

    def _steering(self, statement: ir.Statement, result: _Block) -> None:
        """One that decides whether a barrier is reached."""
        level = self.analysis.level[statement]
        if isinstance(statement, _JUMPS):
            if self.analysis.control[statement].varies:
                result += self._jump(statement)
            elif isinstance(statement, ir.Return) and self.leaving:
                result += self._returning(statement) + self._leave()
            else:
                result.append(statement)
        elif not statement.blocks:
            result.append(statement)
        elif isinstance(statement, ir.Switch) and level != Level.UNIFORM:
            raise self._refusal("after or inside a switch that threads may take differently")
        elif level.varies:
            self.masking = True
            (self._masked_if if isinstance(statement, ir.If) else self._masked_loop)(statement, result)
        else:
            if level == Level.SHARED and statement.values:
                statement.values = [_vote(statement.values[0])]
            if isinstance(statement, ir.Loop):
                self._common_loop(statement)
            else:
                statement.blocks = [self._block(each) for each in statement.blocks]
            result.append(statement)

    def _common_loop(self, loop: ir.Loop) -> None:
        """One that all threads go round together."""
        inside = list(ir.statements([loop]))
        # The next round comes after whatever masks threads in this one.
        self.masking |= any(self.analysis.level[each].varies for each in inside if self._steers(each))
        may_empty = any(isinstance(each, ir.Return) and self.analysis.control[each].varies for each in inside)
        self.loops.append(None)
        loop.blocks = [self._block(each) for each in loop.blocks]
        self.loops.pop()
        if may_empty:
            loop.blocks[0].insert(0, ir.If([opposite(_vote(self.running))], [[ir.Break()], []]))

    def _steers(self, statement: ir.Statement) -> bool:
        if statement.blocks:
            return bool(_barrier_in(statement)) or ir.escapes([statement], (ir.Return,))
        return isinstance(statement, ir.Declare | ir.Evaluate) and bool(_barrier_in(statement))

    def _refusal(self, where: str) -> Exception:
        barrier = self.current.barrier
        assert barrier is not None
        return barrier.at.error(f"WGSL cannot synchronise threads {where}")

    def _jump(self, statement: ir.Statement) -> _Block:
        stop = ir.Assign([self.running, _FALSE])
        if isinstance(statement, ir.Return):
            return [*self._returning(statement), stop]
        loop = self.loops[-1]
        assert loop is not None
        flag = loop.finished if isinstance(statement, ir.Break) else loop.skipping
        return [ir.Assign([flag, _both(flag, "||", self.running)]), stop]

    def _masked_if(self, statement: ir.Statement, result: _Block) -> None:
        condition, (then, otherwise) = statement.values[0], statement.blocks
        only_leaves = not (_barrier_in(statement) or otherwise or ir.escapes(then[:-1], _JUMPS))
        if only_leaves and isinstance(then[-1], _JUMPS):
            result.append(ir.If([_both(self.running, "&&", condition)], [then[:-1] + self._jump(then[-1]), []]))
            return
        waiting = _flag("waiting", _both(self.running, "&&", opposite(condition)), result)
        result.append(ir.Assign([self.running, _both(self.running, "&&", opposite(waiting))]))
        result += self._block(then)
        if otherwise:
            done = _flag("done", self.running, result)
            result += [ir.Assign([self.running, waiting]), *self._block(otherwise)]
            waiting = done
        result.append(ir.Assign([self.running, _both(self.running, "||", waiting)]))

    def _masked_loop(self, statement: ir.Statement, result: _Block) -> None:
        """It goes round until no thread is left in it."""
        loop = _MaskedLoop(_flag("finished", _FALSE, result), _flag("skipping", _FALSE, result))
        anyone = _vote(self.running) if _barrier_in(statement) else self.running
        self.loops.append(loop)
        body: _Block = [
            ir.If([_both(self.running, "&&", opposite(condition))], [self._jump(ir.Break()), []])
            for condition in statement.values
        ]
        body += [ir.If([opposite(anyone)], [[ir.Break()], []]), *self._block(statement.blocks[0])]
        if ir.escapes(statement.blocks[0], (ir.Continue,)):
            body.append(ir.Assign([self.running, _both(self.running, "||", loop.skipping)]))
            body.append(ir.Assign([loop.skipping, _FALSE]))
        body += self._block(statement.blocks[1])
        self.loops.pop()
        result += [ir.Loop([], [body, []]), ir.Assign([self.running, loop.finished])]
