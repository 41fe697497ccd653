"""Stand-ins for the GPUs and browsers that CI does not have. Each module is a command that exits with 1 on a fault."""

from collections.abc import Iterable

from wgpuops.selftest.checking import Outcome


def count_wrong(title: str, outcomes: Iterable[Outcome]) -> int:
    """Prints each problem, then a summary."""
    total = wrong = 0
    for outcome in outcomes:
        total += 1
        if outcome.problem:
            wrong += 1
            print(f"  {outcome.name}, {outcome.mode}: {outcome.problem}", flush=True)
    print(f"{title}: {total - wrong} of {total} right", flush=True)
    return wrong
