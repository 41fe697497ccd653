"""The self-test of the current device as data, and as text for a bug report."""

import platform
import time
from collections import Counter
from importlib.metadata import version
from typing import Any

import wgpuops as wo
from wgpuops.runtime.families import family_of
from wgpuops.selftest.checking import check_all
from wgpuops.selftest.timing import time_all


def self_test() -> dict[str, Any]:
    start = time.perf_counter()
    outcomes = list(check_all())
    ok = not any(outcome.problem for outcome in outcomes)
    return {
        "ok": ok,
        "versions": {name: version(name) for name in ("wgpuops", "wgpu", "numpy")}
        | {"Python": platform.python_version()},
        "system": platform.platform(),
        "family": family_of(wo.current_device().adapter.info).name,
        "checks": [outcome._asdict() for outcome in outcomes],
        # The speed of a wrong answer says nothing.
        "timings": [timing._asdict() for timing in time_all()] if ok else [],
        "seconds": round(time.perf_counter() - start, 1),
    }


def as_lines(report: dict[str, Any]) -> list[str]:
    versions = ", ".join(f"{name} {number}" for name, number in report["versions"].items())
    failures = [check for check in report["checks"] if check["problem"]]
    run, failed = (Counter(check["family"] for check in checks) for checks in (report["checks"], failures))
    return [
        f"{versions}; {report['system']}; tiles for {report['family']} devices",
        "",
        *(f"{family:<12} {count - failed[family]:>3} of {count} right" for family, count in run.items()),
        "",
        *(f"WRONG  {check['name']}, {check['mode']}: {check['problem']}" for check in failures),
        *("{name:<24} {milliseconds:>9.3f} ms {rate:>9,.1f} {unit}".format(**timing) for timing in report["timings"]),
        "",
        f"{run.total() - failed.total()} of {run.total()} checks pass, in {report['seconds']} s",
    ]
