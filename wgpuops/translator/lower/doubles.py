"""The rule for CUDA's doubles, which WGSL lacks.

One that is only a step in an expression, as in `x * 0.5`, keeps its type for overloading but is computed in float, and
the shader's heading lists the line. Arithmetic on constants alone is done in double. Any other double is refused.
"""

from wgpuops.translator import ir, layout
from wgpuops.translator.lower import constants
from wgpuops.translator.lower.context import Context
from wgpuops.translator.types import F32, STRAY_DOUBLE, Scalar, Type

REFUSAL = "WGSL has no double; use float"


def refuse_stored(cx: Context, type_: Type) -> None:
    if STRAY_DOUBLE in layout.scalars_in(type_):
        raise cx.fail(REFUSAL)


def check_constant(cx: Context, value: ir.Expression) -> None:
    """One that is about to meet a value known only at run time."""
    number = constants.known(value) if value.type is STRAY_DOUBLE else None
    if number and abs(number) != float("inf") and abs(constants.literal(F32, number).value) in (0, float("inf")):
        raise cx.fail(f"WGSL has no double, and a float cannot hold {number:g}")


def check_conversion(cx: Context, value: ir.Expression, source: Scalar, target: Scalar) -> None:
    if target is STRAY_DOUBLE and not cx.unevaluated:
        cx.stray_doubles.add(cx.at)
    if source is STRAY_DOUBLE and target.is_integer and _sources(cx, value) == {"integer"}:
        # As in `int(ceil(n / 3.0))`, where an error in the last place would become one of a whole unit.
        raise cx.fail("WGSL has no double, and this arithmetic on integers may not be exact in float; use float or int")


def _sources(cx: Context, value: ir.Expression) -> set[str]:
    """The kinds of run-time value that became doubles on the way to it: "integer", "float" or both."""
    if isinstance(value, ir.Name) and value.variable in cx.snapshots:
        return _sources(cx, cx.snapshots[value.variable])
    if not isinstance(value, ir.Operation):
        return set()
    found = set[str]().union(*(_sources(cx, each) for each in value.operands))
    if found or not isinstance(value, ir.Convert) or value.type is not STRAY_DOUBLE:
        return found
    source = value.operands[0]
    if isinstance(source, ir.Convert):  # as in `(float)n * 0.5`
        source = source.operands[0]
    return {"integer" if isinstance(source.type, Scalar) and source.type.is_integer else "float"}
