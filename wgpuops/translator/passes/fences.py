"""Finds the barriers that must order buffer memory, in a language whose every barrier may.

That is slow, and only matters if one buffer is used on both sides of the barrier, and written on at least one.
"""

from collections import defaultdict

from wgpuops.translator import ir

# A buffer, and whether it is written.
_Uses = frozenset[tuple[ir.Variable, bool]]


def place_fences(module: ir.Module) -> None:
    before, after = (_Walk(module.entry, step).seen for step in (1, -1))
    for barrier, earlier in before.items():
        assert isinstance(barrier, ir.Barrier)
        barrier.orders_buffers = any(
            first is second and (writes or rewrites) for first, writes in earlier for second, rewrites in after[barrier]
        )


class _Walk:
    """What may have been used by the time each barrier is reached, going forwards (step 1) or backwards (-1)."""

    def __init__(self, entry: ir.Function, step: int) -> None:
        self.step = step
        self.seen: defaultdict[ir.Statement, _Uses] = defaultdict(frozenset)
        self._after: dict[tuple[ir.Statement, _Uses], _Uses] = {}
        self._block(entry.body, frozenset())

    def _block(self, block: list[ir.Statement], uses: _Uses) -> _Uses:
        for statement in block[:: self.step]:
            if (statement, uses) not in self._after:
                self._after[statement, uses] = self._statement(statement, uses)
            uses = self._after[statement, uses]
        return uses

    def _statement(self, statement: ir.Statement, uses: _Uses) -> _Uses:
        if isinstance(statement, ir.Barrier):
            self.seen[statement] |= uses
        inside = ir.subexpressions(statement.values)
        places = [each.operands[0] for each in inside if isinstance(each, ir.Operator) and ir.is_address(each)]
        written = {ir.root(each) for each in places + statement.values[: isinstance(statement, ir.Assign)]}
        buffers = [each.variable for each in inside if isinstance(each, ir.Name) and each.variable.space == "storage"]
        uses |= {(each, each in written) for each in buffers}
        called = [x.function.body for x in inside if isinstance(x, ir.Call) and isinstance(x.function, ir.Function)]
        blocks = [*called, *statement.blocks]
        # A second pass stands for a loop's later rounds, and for calls that may come in any order.
        for _ in range(1 + (isinstance(statement, ir.Loop) or (bool(called) and len(blocks) > 1))):
            uses = uses.union(*[self._block(each, uses) for each in blocks])
        return uses
