"""Removes the copies and unused values that lowering leaves, and finds which variables ever change."""

from collections import Counter

from wgpuops.translator import ir


def tidy(function: ir.Function) -> None:
    changing = _changing(function.body)
    _drop_copies(function, changing)
    uses = Counter(each.variable for each in ir.expressions_in(function.body) if isinstance(each, ir.Name))
    function.body = _swept(function.body, uses, changing)
    if function.body and isinstance(function.body[-1], ir.Return) and not function.body[-1].values:
        function.body.pop()
    for statement in ir.statements(function.body):
        if isinstance(statement, ir.Declare):
            statement.variable.written = statement.variable in changing


def _changing(body: list[ir.Statement]) -> set[ir.Variable | None]:
    found = {ir.root(each.values[0]) for each in ir.statements(body) if isinstance(each, ir.Assign)}
    for each in ir.expressions_in(body):
        if isinstance(each, ir.Operator) and each.symbol == "&" and len(each.operands) == 1:
            found.add(ir.root(each.operands[0]))
    return found


def _drop_copies(function: ir.Function, changing: set[ir.Variable | None]) -> None:
    originals: dict[ir.Variable, ir.Expression] = {}

    def original(value: ir.Expression) -> ir.Expression:
        return originals.get(value.variable, value) if isinstance(value, ir.Name) else value

    for statement in ir.statements(function.body):
        if any(
            isinstance(each, ir.Name) and each.variable in originals for each in ir.subexpressions(statement.values)
        ):
            statement.values = [ir.rewrite(each, original) for each in statement.values]
        if isinstance(statement, ir.Declare) and statement.values and isinstance(statement.values[0], ir.Name):
            copy, source = statement.variable, statement.values[0].variable
            if source.space not in ("function", "parameter") or source in changing:
                continue
            if copy not in changing and (copy.temporary or copy.name == source.name):
                originals[copy] = statement.values[0]
            elif copy.name == source.name and source.space == "parameter":
                source.name += "_given"


def _swept(
    block: list[ir.Statement], uses: Counter[ir.Variable], changing: set[ir.Variable | None]
) -> list[ir.Statement]:
    kept: list[ir.Statement] = []
    for statement in reversed(block):
        statement.blocks = [_swept(inner, uses, changing) for inner in reversed(statement.blocks)][::-1]
        if isinstance(statement, ir.If) and not any(statement.blocks) and not _votes(statement):
            _forget(statement, uses)
            continue
        if isinstance(statement, ir.Declare) and not uses[statement.variable]:
            if not any(map(ir.has_effect, statement.values)):
                _forget(statement, uses)
                continue
            statement = ir.Evaluate(statement.values)
        if isinstance(statement, ir.Declare) and kept and uses[statement.variable] == 1:
            variable, following = statement.variable, kept[-1]
            is_passed_on = following.values[-1:] == [ir.name(variable)] and not following.blocks
            is_simple = all(isinstance(each, ir.Name) for each in following.values)
            if variable.temporary and not variable.pinned and statement.values and is_passed_on and is_simple:
                following.values[-1] = statement.values[0]
                continue
        kept.append(statement)
    return kept[::-1]


def _votes(statement: ir.Statement) -> bool:
    return any(isinstance(x, ir.Call) and x.function == "workgroup_any" for x in ir.subexpressions(statement.values))


def _forget(statement: ir.Statement, uses: Counter[ir.Variable]) -> None:
    uses.subtract(each.variable for each in ir.subexpressions(statement.values) if isinstance(each, ir.Name))
