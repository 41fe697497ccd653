"""Polynomials with integer coefficients over numbered atoms: the one form of each size, so equal sizes look equal."""

from typing import TypeAlias

# The numbers of the atoms that are multiplied, in order.
Monomial: TypeAlias = tuple[int, ...]
# No coefficient is zero.
Polynomial: TypeAlias = dict[Monomial, int]


def constant(value: int) -> Polynomial:
    return {(): value} if value else {}


def added(first: Polynomial, second: Polynomial, factor: int = 1) -> Polynomial:
    """first + factor * second."""
    total = first.copy()
    for monomial, coefficient in second.items():
        total[monomial] = total.get(monomial, 0) + factor * coefficient
    return {monomial: coefficient for monomial, coefficient in total.items() if coefficient}


def multiplied(first: Polynomial, second: Polynomial) -> Polynomial:
    total: Polynomial = {}
    for factor, coefficient in first.items():
        total = added(total, {tuple(sorted(factor + other)): each for other, each in second.items()}, coefficient)
    return total


def leading(terms: Polynomial) -> Monomial:
    return max(terms, key=lambda monomial: (len(monomial), monomial))


def exact_quotient(dividend: Polynomial, divisor: Polynomial) -> Polynomial | None:
    """None if the division leaves a remainder."""
    quotient: Polynomial = {}
    head = leading(divisor)
    while dividend:
        rest = list(top := leading(dividend))
        for atom in head:
            if atom not in rest:
                return None
            rest.remove(atom)
        if dividend[top] % divisor[head]:
            return None
        term = {tuple(rest): dividend[top] // divisor[head]}
        quotient |= term
        dividend = added(dividend, multiplied(term, divisor), -1)
    return quotient
