"""`wo.Size`."""

import operator
from dataclasses import dataclass

# Shaders count in 32 bits.
MAX_SIZE = (1 << 32) - 1


@dataclass(frozen=True, eq=False, repr=False)
class Size:
    """An axis whose length varies from `low` to `high`, both included. One object used twice means equal sizes."""

    low: int
    high: int
    multiple_of: int = 1

    def __post_init__(self) -> None:
        for name, value in list(vars(self).items()):
            if isinstance(value, bool) or not hasattr(value, "__index__"):
                raise TypeError(f"Size: {name} must be an integer, got {value!r}")
            object.__setattr__(self, name, operator.index(value))
        if not 0 <= self.low <= self.high <= MAX_SIZE:
            raise ValueError(f"Size: expected 0 <= low <= high < 2**32, got {self.low} and {self.high}")
        if self.multiple_of < 1 or not self.values:
            raise ValueError(f"Size: no positive multiple_of={self.multiple_of} lies from {self.low} to {self.high}")

    @property
    def values(self) -> range:
        return range(self.low + -self.low % self.multiple_of, self.high + 1, self.multiple_of)

    @property
    def rule(self) -> str:
        return f"a multiple of {self.multiple_of} " * (self.multiple_of > 1) + f"from {self.low} to {self.high}"

    def __repr__(self) -> str:
        return f"Size({self.low}, {self.high}{f', multiple_of={self.multiple_of}' * (self.multiple_of > 1)})"
