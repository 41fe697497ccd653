"""Turns a function that calls itself only as its last act into a loop."""

from dataclasses import replace

from wgpuops.translator import ir


def to_loop(function: ir.Function) -> bool:
    """Whether that removed every call to itself."""
    given = [each for each in function.parameters if each.space != "pointer"]
    body = function.body + [ir.Return()] * ir.falls_through(function.body)
    _replace(function, body, is_last=False)
    if any(isinstance(each, ir.Call) and each.function is function for each in ir.expressions_in(body)):
        return False
    passed = {each: replace(each) for each in given}
    function.parameters = [passed.get(each, each) for each in function.parameters]
    for each in given:
        each.space = "function"
    function.body = [ir.Declare([ir.name(new)], variable=old) for old, new in passed.items()]
    function.body.append(ir.Loop([], [body, []]))
    return ir.escapes(body, (ir.Return,))


def _replace(function: ir.Function, block: list[ir.Statement], is_last: bool) -> None:
    """`is_last` says that a return with no value follows the block."""
    for position, statement in enumerate(block):
        following = block[position + 1] if position + 1 < len(block) else None
        ends = is_last if following is None else isinstance(following, ir.Return) and not following.values
        if isinstance(statement, ir.If):
            for inner in statement.blocks:
                _replace(function, inner, ends)
        call = statement.values[0] if statement.values and not statement.blocks else None
        if isinstance(statement, ir.Declare) and isinstance(following, ir.Return):
            ends = following.values == [ir.name(statement.variable)]
        if not (isinstance(call, ir.Call) and call.function is function and ends):
            continue
        pairs = list(zip(function.parameters, call.operands, strict=True))
        if all(
            ir.is_address(new) and new.operands[0] == ir.name(old)
            for old, new in pairs
            if old.space == "pointer" and isinstance(new, ir.Operation)
        ):
            kept = [
                (old, ir.Variable(f"next_{old.name}", old.type, temporary=True), new)
                for old, new in pairs
                if old.space != "pointer"
            ]
            block[position:] = [
                *(ir.Declare([new], variable=held) for _, held, new in kept),
                *(ir.Assign([ir.name(old), ir.name(held)]) for old, held, _ in kept),
                ir.Continue(),
            ]
            return
