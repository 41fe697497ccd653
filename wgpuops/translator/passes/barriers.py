"""Makes every thread reach every barrier, as WGSL demands.

Where the original lets some threads leave early, or calls a subgroup function in a branch, those threads go on with
a flag cleared: they meet the others at each barrier and change nothing. A branch on a value that all threads share,
but that WGSL cannot prove they share, is put to a vote. A barrier that only some threads can reach is refused.
"""

from dataclasses import dataclass

from wgpuops.translator import ir
from wgpuops.translator.lower.arithmetic import opposite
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
    functions = [each for each in ir.functions_from(entry) if each.synchronises and not each.collective]
    for function in functions:
        for loop in ir.statements(function.body):
            if isinstance(loop, ir.Loop) and _barrier_in(loop):
                _continues_to_else(loop.blocks[0])
    analysis = Uniformity(entry)
    while _guard_to_return(entry.body, analysis):
        analysis = Uniformity(entry)
    for function in functions:
        for statement in ir.statements(function.body):
            if isinstance(statement, ir.Barrier) and not statement.subgroup and analysis.control[statement].varies:
                raise statement.at.error("only some of a workgroup's threads may reach this barrier")
    masker = _Masker(module, analysis)
    for function in reversed(functions):
        masker.function(function)


def _barrier_in(statement: ir.Statement) -> ir.Barrier | None:
    for each in ir.statements([statement]):
        if isinstance(each, ir.Barrier):
            return each
        call = each.values[-1] if each.values else None
        if isinstance(call, ir.Call) and isinstance(call.function, ir.Function) and call.function.synchronises:
            return next(filter(None, map(_barrier_in, call.function.body)))
    return None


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
    last = body[-1]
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

    def function(self, function: ir.Function) -> None:
        self.current = function
        end = 1 + max(i for i, statement in enumerate(function.body) if _barrier_in(statement))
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
            result += self._jump(statement) if self.analysis.control[statement].varies else [statement]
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
        barrier = next(filter(None, map(_barrier_in, reversed(self.current.body))))
        return barrier.at.error(f"WGSL cannot synchronise threads {where}")

    def _jump(self, statement: ir.Statement) -> _Block:
        stop = ir.Assign([self.running, _FALSE])
        if isinstance(statement, ir.Return):
            if self.current not in self.analysis.final:
                raise self._refusal("in a function that some of them have already left")
            return [stop]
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
