"""What decides which keys a query attends to, for every kernel of attention."""

from typing import Literal, NamedTuple

from wgpuops.ops.dtypes import INT32
from wgpuops.ops.expression import Term, cast
from wgpuops.ops.lowering.operands import Operands
from wgpuops.ops.view import View

# True lines the first query up with the first key, and "end" the last query with the last valid key.
Causal = bool | Literal["end"]
# The rows whose weights are zeros where the softmax is NaN: none, those whose scores are all -inf, or all such rows.
ZeroRows = Literal["none", "masked", "nan"]


class Masks(NamedTuple):
    """Scores become `where(keep, scores + bias, fill)`. Each is [..., queries, keys], and a missing fill is -inf.

    Only the first `lengths` keys are valid. Whatever the others and their values hold has no effect.
    """

    bias: View | None
    keep: View | None
    fill: View | None
    lengths: View | None

    def operands(self, labels: str) -> Operands:
        """With a new first axis of size 1."""
        terms: dict[str, Term] = {name: mask.insert(0) for name, mask in self._asdict().items() if mask}
        if self.lengths:
            terms["lengths"] = cast(terms["lengths"], INT32)
        return Operands.of(**{name: (term, labels) for name, term in terms.items()})
