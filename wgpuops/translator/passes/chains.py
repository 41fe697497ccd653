"""Cuts long chains of `else if`, each case of which nests one level deeper.

Given 150 cases, Chromium refuses the shader, and newer Mesa silently skips the last ones.
"""

from wgpuops.translator import ir
from wgpuops.translator.types import BOOL

LONGEST_CHAIN = 16


def cut_chains(block: list[ir.Statement]) -> None:
    for index, statement in reversed([(i, each) for i, each in enumerate(block) if each.blocks]):
        if (last := _last_case_to_keep(statement)) is not None:
            # A jump stands in for the rest, so that only the kept cases decide whether control falls through.
            rest, last.blocks[1] = last.blocks[1], [ir.Return()]
            cut_chains(rest)
            if ir.falls_through([statement]):
                unmatched = ir.Variable("unmatched", BOOL)
                last.blocks[1] = [ir.Assign([ir.name(unmatched), ir.Literal(BOOL, True)])]
                declaration = ir.Declare([ir.Literal(BOOL, False)], variable=unmatched)
                block[index : index + 1] = [declaration, statement, ir.If([ir.name(unmatched)], [rest, []])]
            else:
                # Every case that is kept jumps away, so the rest can simply follow.
                last.blocks[1] = []
                block[index + 1 : index + 1] = rest
        for inner in statement.blocks:
            cut_chains(inner)


def _last_case_to_keep(statement: ir.Statement) -> ir.Statement | None:
    cases = [statement]
    while isinstance(cases[-1], ir.If) and len(cases[-1].blocks[1]) == 1 and len(cases) <= LONGEST_CHAIN:
        cases += cases[-1].blocks[1]
    return cases[-2] if len(cases) > LONGEST_CHAIN and isinstance(cases[-1], ir.If) else None
