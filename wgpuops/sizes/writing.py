"""Writes symbols out as formulas, which leaves a plan as plain data."""

from functools import partial, reduce
from typing import Any

from wgpuops.sizes.formulas import Computed, Formulas, Step
from wgpuops.sizes.nested import Tree, mapped
from wgpuops.sizes.scope import Scope
from wgpuops.sizes.symbols import Integer, Symbol


class _Sheet:
    def __init__(self, scope: Scope) -> None:
        self.steps: list[Step] = []
        self._scope = scope
        self._places: dict[object, Any] = {size.number: Computed(index) for index, size in enumerate(scope.sizes)}

    def step(self, *step: Any) -> Computed:
        key = repr(step)
        if key not in self._places:
            self._places[key] = Computed(len(self._scope.sizes) + len(self.steps))
            self.steps.append(step)
        place: Computed = self._places[key]
        return place

    def place(self, symbol: Any) -> Any:
        if not isinstance(symbol, Symbol):
            return int(symbol) if type(symbol) is bool else symbol
        if symbol.scope is not self._scope:
            return symbol.pin()
        if symbol.number not in self._places:
            if symbol.made:
                found = self.step(symbol.made[0], *map(self.place, symbol.made[1:]))
            else:
                assert type(symbol) is Integer
                found = reduce(partial(self.step, "+"), [self._term(*each) for each in sorted(symbol.terms.items())])
            self._places[symbol.number] = found
        return self._places[symbol.number]

    def _term(self, monomial: tuple[int, ...], coefficient: int) -> Any:
        factors = [self.place(self._scope.atoms[atom]) for atom in monomial]
        return reduce(partial(self.step, "*"), factors + [coefficient] * (coefficient != 1 or not factors))

    def guards(self) -> list[Computed]:
        """Those that fewest sizes pass come first."""
        found = []
        for guard in sorted(self._scope.guards.values(), key=lambda guard: not guard.is_fixed):
            subject = self.place(guard.subject)
            low, high = (guard.subject.value,) * 2 if guard.is_fixed else (guard.low, guard.high)
            found += [self.step("<=", *pair) for pair in ((low, subject), (subject, high)) if None not in pair]
            found += [self.step("!=", subject, each) for each in sorted(guard.excluded) if not guard.is_fixed]
        return found


def written(scope: Scope, tree: Tree, *, with_guards: bool = True) -> tuple[Tree, Formulas]:
    """The tree with a `Computed` for each symbol. Nothing may be learnt about the symbols after this."""
    sheet = _Sheet(scope)
    guards = sheet.guards() if with_guards else []
    plain = mapped(tree, sheet.place)
    return plain, Formulas(tuple(sheet.steps), tuple(guards))
