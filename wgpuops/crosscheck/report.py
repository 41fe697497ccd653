"""Presents the rows of a check, as a table or as JSON."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from wgpuops.crosscheck.check import Row, Verdict

_LANGUAGE_NAMES = {"metal": "Metal", "opencl": "OpenCL", "glsl": "GLSL"}
_FAILURES_SHOWN = 3


def as_json(rows: Sequence[Row]) -> dict[str, Any]:
    return {
        "kernels": [
            {
                "file": row.original.file.path,
                "kernel": row.original.kernel,
                "backend": row.backend,
                "live": row.live,
                "op": {**_verdict_json(row.op), "names": list(row.original.ops)},
                "translation": _verdict_json(row.translation),
                "defects": [defect._asdict() for defect in row.defects],
                **({"note": row.note} if row.note else {}),
            }
            for row in rows
        ]
    }


def as_text(rows: Sequence[Row], device: str, *, defects: bool = False) -> str:
    sections = _table(rows), _failures(rows), _defects(rows) if defects else (), _summary(rows, device)
    return "\n\n".join(filter(None, map("\n".join, sections)))


def _verdict_json(verdict: Verdict) -> dict[str, Any]:
    """JSON has no infinity, so an unbounded error is null, like one that was never measured."""
    worst = max(verdict.errors.values(), default=math.inf)
    described = {
        "status": verdict.status,
        "max_error": worst if math.isfinite(worst) else None,
        "passes": verdict.passes,
    }
    return described if verdict.status == "pass" else {**described, "reason": verdict.reason}


def _table(rows: Sequence[Row]) -> Iterator[str]:
    lines = [("original", "backend", "run", "our op", "error", "float16", "verdict", "translation")]
    for row in rows:
        principal, *others = row.original.ops
        full = [error for dtype, error in row.op.errors.items() if dtype != "float16"]
        lines.append(
            (
                f"{row.original.file.path.rpartition('/')[2]}:{row.original.kernel}",
                _LANGUAGE_NAMES[row.original.file.language],
                "live" if row.live else "recorded",
                f"{len(others) + 1} ops" if len(others) > 9 else f"{principal} +{len(others)}" if others else principal,
                _number(max(full, default=None)),
                _number(row.op.errors.get("float16")),
                _status(row.op) + "*" * any(defect.seen for defect in row.defects),
                _status(row.translation),
            )
        )
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _number(error: float | None) -> str:
    return "-" if error is None else f"{error:.1e}" if error else "0"


def _status(verdict: Verdict) -> str:
    return "FAIL" if verdict.status == "fail" else verdict.status


def _failures(rows: Sequence[Row]) -> Iterator[str]:
    for row in rows:
        for column, verdict in (("op", row.op), ("translation", row.translation)):
            if verdict.failures:
                yield f"FAIL {row.original.name} ({column})"
                yield from ("  " + failure.replace("\n", "\n    ") for failure in verdict.failures[:_FAILURES_SHOWN])
            if (more := len(verdict.failures) - _FAILURES_SHOWN) > 0:
                yield f"  and {more} more, which --json lists"


def _defects(rows: Sequence[Row]) -> Iterator[str]:
    for row in rows:
        for defect in row.defects:
            yield f"* {row.original.name}, {defect.case}: {defect.description}"
            yield f"    {defect.seen or 'not seen on this backend'}"


def _summary(rows: Sequence[Row], device: str) -> Iterator[str]:
    yield f"Ops ran on {device}."
    yield from dict.fromkeys(f"{'Live' if row.live else 'Recorded'}: {row.backend}." for row in rows)
    yield from dict.fromkeys(f"Note: {row.note}" for row in rows if row.note)
    if count := sum(any(defect.seen for defect in row.defects) for row in rows):
        yield f"* {count} original(s) also have a known defect, where the op is held to its definition; see --defects."
    for column, verdicts in (("Translations", [row.translation for row in rows]), ("Ops", [row.op for row in rows])):
        statuses = Counter(verdict.status for verdict in verdicts)
        if statuses["skip"] == len(rows):
            yield f"{column}: skipped ({verdicts[0].reason})."
        else:
            rest = "".join(f", {statuses[status]} {status}" for status in ("fail", "skip") if statuses[status])
            comparisons = sum(verdict.passes for verdict in verdicts)
            yield f"{column}: {statuses['pass']} of {len(rows)} pass{rest} ({comparisons} comparisons agree)."
