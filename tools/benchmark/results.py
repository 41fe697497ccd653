"""The record of one run, which is rewritten as JSON after each round, and the rule for which times count."""

import json
import math
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from tools.benchmark.row import Row
from wgpuops.reference import max_error, tolerance

VERSION = 1
# One limit for all libraries, loose enough for the approximate functions that some use.
ERROR_LIMITS = {"float32": 1e-3, "float16": 5e-3}
# More than the largest cache that the benchmark has met. So many bytes may never have come from memory.
CACHE_BYTES = 64 << 20
# Reads alone outrun a copy a little, and Winograd's method needs only a quarter of the multiplications.
FLOOR_SLACK, WINOGRAD_SAVING = 1.25, 4

Json = dict[str, Any]


class Results:
    def __init__(self, path: Path, rows: Iterable[Row], **facts: Any) -> None:
        self.path = path
        self.record: Json = {"version": VERSION, **facts, "contenders": {}, "floors": {}, "probes": {}}
        self._rows: Json = {
            row.name: {"op": row.op, "group": row.group, "size": row.size, "dtype": row.dtype, "times": {}}
            | ({"precision": row.precision} if row.precision == "fast" else {})
            for row in rows
        }
        self.record["rows"] = self._rows
        self._expected: dict[str, Any] = {}
        self._unchecked: list[tuple[str, Json, tuple[int, ...], Any]] = []
        self._lock = threading.Lock()

    def add_contender(self, name: str, description: Json) -> None:
        if "version" not in self.record["contenders"].get(name, {}):
            self.record["contenders"][name] = description

    def has_failed(self, row: Row, contender: str) -> bool:
        return any("failure" in entry for entry in self._rows[row.name]["times"].get(contender, {}).values())

    def forget(self, row: Row, contender: str) -> None:
        with self._lock:
            self._rows[row.name]["times"].pop(contender, None)

    def has_expected(self, row: Row) -> bool:
        return row.name in self._expected

    def is_unchecked(self, row: Row) -> bool:
        return any(name == row.name for name, *_ in self._unchecked)

    def add_expected(self, row: Row, answer: Json) -> None:
        expected = self._expected[row.name] = answer.get("expected")
        self._rows[row.name] |= {"bytes": expected.bytes, "flops": expected.flops} if expected else answer

    def add(self, row: Row, contender: str, answer: Json) -> None:
        """An answer without variants says why the contender has none."""
        with self._lock:
            variants = self._rows[row.name]["times"].setdefault(contender, {})
            for variant, facts in answer.get("variants", {"all": answer}).items():
                entry = variants.setdefault(variant, {})
                if "sample" in facts:
                    self._unchecked.append((row.name, entry, facts.pop("shape"), facts.pop("sample")))
                # The first failure is the cause of any later one.
                entry |= {} if "failure" in entry else facts

    def save(self) -> None:
        with self._lock:
            waiting, self._unchecked = self._unchecked, []
            for name, entry, shape, sample in waiting:
                if (expected := self._expected.get(name)) is None:
                    self._unchecked.append((name, entry, shape, sample))
                    continue
                # ncnn has no 0-d arrays.
                fits = shape == expected.shape or math.prod(shape) == math.prod(expected.shape) == 1
                error = max_error(sample, expected.sample) if fits else math.inf
                entry["error"] = min(error, float(np.finfo(np.float32).max))
            draft = self.path.with_name(self.path.name + ".part")
            draft.write_text(dumps(self.record), "utf-8")
            draft.replace(self.path)


def dumps(record: Json) -> str:
    """One line to each row, with four significant digits."""
    rounded = json.loads(json.dumps(record), parse_float=lambda text: float(f"{float(text):.4g}"))
    rows = ",\n".join(f"{json.dumps(name)}: {json.dumps(row)}" for name, row in rounded.pop("rows").items())
    return f'{json.dumps(rounded, indent=1)[:-2]},\n "rows": {{\n{rows}\n}}}}\n'


def load(path: Path) -> Json:
    record = json.loads(path.read_bytes())
    if not isinstance(record, dict) or not isinstance(record.get("version"), int):
        raise ValueError(f"{path} is not a record of the benchmark")
    if record["version"] > VERSION:
        raise ValueError(f"{path} has format version {record['version']}; this checkout reads up to {VERSION}")
    if missing := {"command", "seed", "host", "contenders", "floors", "probes", "rows"} - record.keys():
        raise ValueError(f"{path} lacks {', '.join(sorted(missing))}")
    return record


def fault(row: Json, entry: Json, floors: Json) -> str | None:
    """Why a time does not count, if it does not."""
    if "unsupported" in entry:
        return "unsupported"
    if "failure" in entry:
        return "failed"
    if "seconds" not in entry or "error" not in entry:
        return "not run"
    is_fast = row.get("precision") == "fast"
    if entry["error"] > (tolerance(row["dtype"], fast=True) if is_fast else ERROR_LIMITS.get(row["dtype"], 0)):
        return "wrong"
    least = max(row["bytes"] - CACHE_BYTES, 0) / floors["bytes_per_second"]
    if row["dtype"] == "float32" and not is_fast:
        least = max(
            least, row["flops"] / floors["flops"] / (1 if row["op"] in ("matmul", "linear") else WINOGRAD_SAVING)
        )
    return "impossible" if entry["seconds"] <= least / FLOOR_SLACK else None
