"""Checks each original against the op that stands in for it, and against its translation."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from wgpuops.crosscheck import backends
from wgpuops.crosscheck.comparison import Comparison, compare
from wgpuops.crosscheck.recordings import Recordings, StaleRecording
from wgpuops.crosscheck.trials import Launcher, Originals, Result, apply_ops, launch_all
from wgpuops.reference.catalogue import ORIGINALS, Case, Original, Trial
from wgpuops.runtime import DeviceError

NO_ORIGINALS = "translating needs the originals: pass --originals or set WGPUOPS_ORIGINALS"


@dataclass
class Verdict:
    """How one stand-in for an original fared over all its cases."""

    passes: int = 0
    errors: dict[str, float] = field(default_factory=dict)
    """The largest error for each dtype."""
    failures: list[str] = field(default_factory=list)
    skipped: str | None = None

    @property
    def status(self) -> Literal["pass", "fail", "skip"]:
        return "fail" if self.failures else "pass" if self.passes else "skip"

    @property
    def reason(self) -> str | None:
        return "\n".join(self.failures) or self.skipped


class Defect(NamedTuple):
    case: str
    description: str
    seen: str | None
    """How the original departed from the definition; None if on this backend it did not."""


@dataclass
class Row:
    original: Original
    backend: str
    live: bool
    op: Verdict = field(default_factory=Verdict)
    translation: Verdict = field(default_factory=Verdict)
    defects: list[Defect] = field(default_factory=list)
    note: str | None = None


class Run(NamedTuple):
    """A trial with what the original made of it."""

    label: str
    case: Case
    trial: Trial
    result: Result | Exception


def select(patterns: Sequence[str]) -> list[Original]:
    """The originals whose file or kernel name, or principal op, contains any of the patterns; all if there is none."""

    def matches(pattern: str, original: Original) -> bool:
        return pattern.lower() in f"{original.name} {original.ops[0]}".lower()

    for pattern in patterns:
        if not any(matches(pattern, original) for original in ORIGINALS):
            raise ValueError(
                f"no original matches {pattern!r}; try a kernel such as conv_z4, or a file such as matmul.cl"
            )
    return [o for o in ORIGINALS if not patterns or any(matches(pattern, o) for pattern in patterns)]


def check(
    catalogue: Sequence[Original],
    originals: Originals | None = None,
    *,
    seed: int | None = None,
    translations: Launcher | None = None,
) -> Iterator[Row]:
    """Yields a row for each original. With `originals` they run live, on the recorded inputs and on those of `seed`.

    `translations` launches the originals' translations, if those are to be checked too.
    """
    recordings = Recordings()
    seed = secrets.randbelow(10**6) + 1 if seed is None else seed
    if originals:
        for original in catalogue:
            originals.require(original.file)
    with ExitStack() as stack:
        # Each language's child process works ahead while this thread runs the ops.
        lanes = {original.file.language: ThreadPoolExecutor(1) for original in catalogue}
        for lane in lanes.values():
            stack.callback(lane.shutdown, cancel_futures=True)
        pending = [lanes[o.file.language].submit(_run_original, o, originals, recordings, seed) for o in catalogue]
        for future in pending:
            row, runs = future.result()
            for run in runs:
                _judge_op(row, run)
                if translations:
                    _judge_translation(row, run, translations)
            if not translations:
                row.translation.skipped = "not asked for" if originals else NO_ORIGINALS
            yield row


def _run_original(
    original: Original, originals: Originals | None, recordings: Recordings, seed: int
) -> tuple[Row, list[Run]]:
    row = Row(original, recordings.backend(original.file), live=False)
    if originals:
        edited = originals.fingerprint(original.file) != recordings.fingerprint(original.file)
        try:
            row.backend, row.live = backends.backend_name(original.file.language), True
            row.note = f"{original.file.path} differs from the pinned version" if edited else None
        except backends.BackendUnavailable as error:
            if edited:
                row.op.skipped = row.translation.skipped = row.note = (
                    f"{original.file.path} differs from the recorded version and cannot run here: {error}"
                )
                return row, []
            row.note = f"used the recordings for {original.file.language}: {error}"
    runs = []
    for case in original.cases:
        for each_seed in dict.fromkeys((0, seed) if row.live and not case.defect else (0,)):
            trial = original.trial(case, each_seed)
            result: Result | Exception
            try:
                result = originals.run(trial) if originals and row.live else recordings.result(original, case, trial)
            except (backends.KernelFailure, StaleRecording, ValueError, TypeError) as error:
                result = error
            runs.append(Run(f"{case.name} (--seed {each_seed})" if each_seed else case.name, case, trial, result))
            # A kernel that hangs would otherwise use up its time limit on every case.
            if isinstance(result, backends.KernelFailure) and not case.defect:
                return row, runs
    return row, runs


def _judge_op(row: Row, run: Run) -> None:
    trial, verdict = run.trial, row.op
    ours = _attempt(verdict, run, lambda: Result(apply_ops(trial.equivalent).numpy()))
    if ours is None:
        return
    # Where the original is wrong or coarse, it cannot vouch for the op.
    if (run.case.defect or trial.bound) and (mismatch := _against_definition(ours, trial, "the op").mismatch):
        verdict.failures.append(f"{run.label}: {mismatch}")
    if run.case.defect and not isinstance(run.result, StaleRecording):
        row.defects.append(Defect(run.case.name, run.case.defect, departure(run.result, trial)))
    else:
        _against_original(verdict, run, ours, "the op")


def _judge_translation(row: Row, run: Run, launch: Launcher) -> None:
    """A translation must share the original's defects too, except those that race or leave its arrays."""
    undefined = run.case.races or run.case.reads_outside
    if run.case.defect and (undefined or isinstance(run.result, Exception) or run.result.stray_writes):
        return
    if translated := _attempt(row.translation, run, lambda: launch_all(run.trial, launch)):
        _against_original(row.translation, run, translated, "the translation")


def departure(result: Result | Exception, trial: Trial) -> str | None:
    """How the original's result departs from the definition, if it does."""
    if isinstance(result, Exception):
        return str(result)
    return "; ".join(result.stray_writes) or _against_definition(result, trial, "the original").mismatch


def _attempt(verdict: Verdict, run: Run, compute: Callable[[], Result]) -> Result | None:
    try:
        return compute()
    except (DeviceError, ValueError, TypeError) as error:
        verdict.failures.append(f"{run.label}: {error}")
        return None


def _against_definition(result: Result, trial: Trial, name: str) -> Comparison:
    expected = trial.equivalent.by_definition()
    return compare(
        result.values, expected, trial.op_limit, elementwise=trial.elementwise, names=(name, "the definition")
    )


def _against_original(verdict: Verdict, run: Run, ours: Result, name: str) -> None:
    if isinstance(run.result, Exception):
        verdict.failures.append(f"{run.label}: {run.result}")
        return
    theirs, trial = run.result.values, run.trial
    error, mismatch = compare(
        ours.values, theirs, trial.limit, elementwise=trial.elementwise, names=(name, "the original")
    )
    problems = [
        *([f"{name} gives {ours.values.dtype}, not {theirs.dtype}"] if ours.values.dtype != theirs.dtype else []),
        *([mismatch] if mismatch else []),
        *(f"the original {stray}" for stray in run.result.stray_writes),
        *(f"{name} {stray}" for stray in ours.stray_writes),
    ]
    verdict.errors[run.case.dtype] = max(error, verdict.errors.get(run.case.dtype, 0.0))
    verdict.failures += [f"{run.label}: {problem}" for problem in problems]
    verdict.passes += not problems
