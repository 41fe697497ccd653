"""Sizes, which are plain integers except in a plan that serves many.

There they are symbols that behave as the numbers of the call being traced. Whatever code learns about one, by comparing
or converting it, becomes a guard, and the plan serves exactly the sizes that pass its guards. So code that knows
nothing of symbols is right. The functions of `arithmetic` let it learn less, so that one plan serves more.
"""

from wgpuops.sizes.arithmetic import (
    as_float,
    as_index,
    bounds,
    ceil_div,
    divides,
    exceeds,
    float_bits,
    greatest,
    least,
    next_power_of_two,
    rely_on,
    round_up,
    rounded_to,
    same,
)
from wgpuops.sizes.formulas import Computed, Formulas
from wgpuops.sizes.nested import evaluated, pinned, typical, varies
from wgpuops.sizes.ranges import Size
from wgpuops.sizes.symbols import Integer, Real, Symbol

__all__ = [
    "Computed",
    "Formulas",
    "Integer",
    "Real",
    "Size",
    "Symbol",
    "as_float",
    "as_index",
    "bounds",
    "ceil_div",
    "divides",
    "evaluated",
    "exceeds",
    "float_bits",
    "greatest",
    "least",
    "next_power_of_two",
    "pinned",
    "rely_on",
    "round_up",
    "rounded_to",
    "same",
    "typical",
    "varies",
]
