"""Removes the copies and unused values that lowering leaves, and finds which variables ever change."""

from collections import Counter

from wgpuops.translator import ir
from wgpuops.translator.lower.constants import is_static


def tidy(function: ir.Function) -> None:
    changing = _changing(function.body)
    _drop_copies(function, changing)
    uses = Counter(each.variable for each in ir.expressions_in(function.body) if isinstance(each, ir.Name))
    function.body = _swept(function.body, uses, changing)
    if function.body and isinstance(function.body[-1], ir.Return) and not function.body[-1].values:
        function.body.pop()
    changing |= _folded_too_early(function.body, changing)
    for statement in ir.statements(function.body):
        if isinstance(statement, ir.Declare):
            statement.variable.written = statement.variable in changing


def _folded_too_early(body: list[ir.Statement], changing: set[ir.Variable | None]) -> set[ir.Variable]:
    """The variables that must be `var`. Once it knows the overrides, naga evaluates through `let`, and refuses a
    shader in which that overflows, divides by zero or leaves an array, even in code that never runs."""
    early: set[ir.Variable] = set()
    found: set[ir.Variable] = set()

    def is_early(value: ir.Expression) -> bool:
        if isinstance(value, ir.Operation) and not isinstance(getattr(value, "function", ""), ir.Function):
            return all(map(is_early, reversed(value.operands)))
        return is_static(value) or (isinstance(value, ir.Name) and value.variable in early)

    for statement in ir.statements(body):
        for each in ir.subexpressions(statement.values):
            if not isinstance(each, ir.Operation) or isinstance(each, ir.Construct):
                continue
            last_matters = isinstance(each, ir.Index) or getattr(each, "symbol", "") in ("/", "%", "<<", ">>")
            operands = each.operands[-1:] if last_matters else each.operands
            if all(map(is_early, operands)):
                found |= {x.variable for x in ir.subexpressions(operands) if isinstance(x, ir.Name)} & early
                early -= found
        if isinstance(statement, ir.Declare) and statement.variable not in changing and statement.values:
            variable = statement.variable
            if variable.pinned:
                found.add(variable)
            elif variable.constant is None and is_early(statement.values[0]):
                early.add(variable)
    return found


def _changing(body: list[ir.Statement]) -> set[ir.Variable | None]:
    found = {ir.root(each.values[0]) for each in ir.statements(body) if isinstance(each, ir.Assign)}
    for each in ir.expressions_in(body):
        if isinstance(each, ir.Operator) and ir.is_address(each):
            found.add(ir.root(each.operands[0]))
    return found


def _drop_copies(function: ir.Function, changing: set[ir.Variable | None]) -> None:
    originals: dict[ir.Variable, ir.Expression] = {}

    def original(value: ir.Expression) -> ir.Expression:
        return originals.get(value.variable, value) if isinstance(value, ir.Name) else value

    for statement in ir.statements(function.body):
        if originals and any(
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
                _pass_comment(statement, kept, moved=False)
                continue
            statement = ir.Evaluate(statement.values, comment=statement.comment, remark=statement.remark)
        if isinstance(statement, ir.Declare) and kept and _merged(statement, kept, uses, changing):
            _pass_comment(statement, kept, moved=True)
        else:
            kept.append(statement)
    return kept[::-1]


def _pass_comment(gone: ir.Statement, later: list[ir.Statement], moved: bool) -> None:
    """A comment above a statement often heads the ones after it too."""
    if later and gone.comment and (moved or not later[-1].comment):
        later[-1].comment = "\n".join(filter(None, [gone.comment, later[-1].comment]))


def _merged(
    declaration: ir.Declare, later: list[ir.Statement], uses: Counter[ir.Variable], changing: set[ir.Variable | None]
) -> bool:
    """Moves a temporary's value to its only use, if that comes next. `later` is in reverse order."""
    variable, following = declaration.variable, later[-1]
    name = ir.name(variable)
    if not variable.temporary:
        return False
    if not declaration.values:
        return len(later) > 1 and uses[variable] == 3 and _assigned_in_branches(name, later)
    value = declaration.values[0]
    if uses[variable] != 1 or variable.pinned or variable in changing or isinstance(following, ir.Loop):
        return False
    if ir.has_effect(value):
        is_movable = not following.blocks and all(isinstance(each, ir.Name) for each in following.values)
    else:
        # What WGSL would evaluate early may be refused, and a long expression would grow longer still.
        is_movable = not is_static(value) and variable.name != "partial"
    if not is_movable or name not in ir.subexpressions(following.values):
        return False
    following.values = [ir.rewrite(each, lambda x: value if x == name else x) for each in following.values]
    return True


def _assigned_in_branches(name: ir.Name, later: list[ir.Statement]) -> bool:
    """Turns `if c { t = a } else { t = b }; x = t` into `if c { x = a } else { x = b }`, and likewise `return t`."""
    choice, use = later[-1], later[-2]
    if not isinstance(choice, ir.If) or not isinstance(use, ir.Assign | ir.Return) or use.values[-1:] != [name]:
        return False
    if not all(block and isinstance(block[-1], ir.Assign) and block[-1].values[0] == name for block in choice.blocks):
        return False
    if any(ir.has_effect(block[-1].values[1]) for block in choice.blocks):
        return False
    for block in choice.blocks:
        block[-1] = type(use)([*use.values[:-1], block[-1].values[1]])
    choice.remark = choice.remark or use.remark
    del later[-2]
    return True


def _votes(statement: ir.Statement) -> bool:
    return any(isinstance(x, ir.Call) and x.function == "workgroup_any" for x in ir.subexpressions(statement.values))


def _forget(statement: ir.Statement, uses: Counter[ir.Variable]) -> None:
    uses.subtract(each.variable for each in ir.subexpressions(statement.values) if isinstance(each, ir.Name))
