"""A pytest plugin for proving that a kernel's WGSL translation does what the original does."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from numpy.typing import NDArray

from wgpuops.extras import needs_extra
from wgpuops.kernels import Axes
from wgpuops.runtime import Device, current_device, devices, use
from wgpuops.runtime.selection import default_device

with needs_extra("crosscheck"):
    import pytest

if TYPE_CHECKING:
    from wgpuops.crosscheck.backends import Outcome
    from wgpuops.crosscheck.pairing import PairedCall

__all__ = ["assert_matches_on_made_up_inputs", "assert_matches_original"]

RECORDINGS_FOLDER = "recordings"


class _RunningTest(NamedTuple):
    recordings: Path
    records: bool


_running: list[_RunningTest] = []


def assert_matches_original(
    path: str | os.PathLike[str],
    name: str,
    *arguments: Any,
    grid: Axes,
    workgroup: Axes | None = None,
    constants: Mapping[Any, Any] | None = None,
    defines: Mapping[str, object] | None = None,
    include_dirs: Sequence[str | os.PathLike[str]] = (),
    profile: str | os.PathLike[str] | None = None,
    language: str | None = None,
    wgsl: str | os.PathLike[str] | None = None,
    tolerance: float | None = None,
) -> dict[str, NDArray[Any]]:
    """Run the kernel `name` on its own backend and as WGSL on the current device, and compare every array.

    The arguments are a Kernel's, but are left unchanged: the translation's arrays are returned, by name.
    `wgsl`, text or a path, is checked in place of a fresh translation: an edited one, or a port of your own.
    `tolerance` is the largest relative error of a float; the default is 1e-5, or 2e-3 for float16.
    """
    __tracebackhide__ = True
    from wgpuops.crosscheck.kernel_files import KernelFile, Options
    from wgpuops.crosscheck.verdicts import Verdict, confirm, explain, judge, judge_by_recording

    pair = KernelFile(path, Options(language, defines, include_dirs, profile)).pair(name, wgsl)
    call = pair.call(arguments, grid, workgroup, constants)
    actual = call.run_translation()
    live, recorded = _original_outcomes(call)
    verdict = confirm(call, judge(call, actual, live, tolerance), live, tolerance) if live else Verdict("match")
    if recorded and verdict.status == "match":
        verdict = judge_by_recording(call, actual, recorded, tolerance)
    if verdict.status != "match":
        raise AssertionError(explain(name, current_device().name, verdict))
    return {pair.kernel.interface.arguments[position].name: array for position, array in actual.items()}


def assert_matches_on_made_up_inputs(
    path: str | os.PathLike[str],
    name: str,
    *,
    constants: Mapping[Any, Any] | None = None,
    defines: Mapping[str, object] | None = None,
    include_dirs: Sequence[str | os.PathLike[str]] = (),
    profile: str | os.PathLike[str] | None = None,
    language: str | None = None,
    wgsl: str | os.PathLike[str] | None = None,
    tolerance: float | None = None,
) -> None:
    """As `assert_matches_original`, on inputs guessed from the arguments' names and types. It needs the backend."""
    __tracebackhide__ = True
    from wgpuops.crosscheck import backends, made_up
    from wgpuops.crosscheck.kernel_files import KernelFile, Options
    from wgpuops.crosscheck.verdicts import explain

    pair = KernelFile(path, Options(language, defines, include_dirs, profile, constants or {})).pair(name, wgsl)
    try:
        backends.backend_name(pair.program.language)
    except backends.BackendUnavailable as error:
        if not _running:
            raise
        _missing(str(error))
    verdict = made_up.compare(pair, constants, tolerance)
    if not verdict.status.startswith("match"):
        raise AssertionError(explain(name, current_device().name, verdict))


def _original_outcomes(call: "PairedCall") -> tuple["Outcome | None", "Outcome | None"]:
    """The original's results from a run now and from a recording. At least one is there."""
    __tracebackhide__ = True
    from wgpuops.crosscheck import recorded_calls
    from wgpuops.crosscheck.backends import BackendUnavailable

    test, name = _running[-1] if _running else None, call.pair.kernel.name
    inputs = call.arguments, call.grid, call.workgroup, call.constants, *call.textures.items()
    recording = test and recorded_calls.recording_path(test.recordings, call.pair.program, name, inputs)
    records = test is not None and test.records
    recorded = recorded_calls.load(recording) if recording and recording.exists() and not records else None
    try:
        outcome = call.run_original()
    except BackendUnavailable as error:
        if recorded:
            return None, recorded
        if test is None or records:
            raise
        _missing(f"{error}. Or run pytest --record-originals where {name} can run, and keep {RECORDINGS_FOLDER}/")
    if recording and records and not outcome.stray_writes:
        recorded_calls.save(recording, outcome)
    return outcome, recorded


def _missing(reason: str) -> NoReturn:
    __tracebackhide__ = True
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI=true, so a test that cannot run fails: {reason}", pytrace=False)
    pytest.skip(reason)


@pytest.fixture
def gpu(request: pytest.FixtureRequest) -> Iterator[Device]:
    """Runs the test once on each adapter, or only on WGPUOPS_DEVICE if that is set, as the current device."""
    present = _devices_to_test()
    if not present:
        _missing("there is no GPU adapter; `wgpuops devices` says what to install")
    with use(getattr(request, "param", None) or present[0]) as device:
        yield device


def _devices_to_test() -> list[Device]:
    return [default_device()] if os.environ.get("WGPUOPS_DEVICE", "").strip() else devices()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("wgpuops").addoption(
        "--record-originals",
        action="store_true",
        help=f"save what original kernels give in {RECORDINGS_FOLDER}/ beside each test, for machines that lack them",
    )


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    # The plugin loads in every project of the environment, and some have a `gpu` of their own.
    definitions = metafunc._arg2fixturedefs.get("gpu")
    if definitions and definitions[-1].func.__module__ == __name__ and (present := _devices_to_test()):
        names = [f"{device.name.partition('(')[0].strip()}-{device.backend}" for device in present]
        metafunc.parametrize("gpu", present, ids=names, indirect=True)


def pytest_runtest_setup(item: pytest.Item) -> None:
    _running[:] = [_RunningTest(item.path.parent / RECORDINGS_FOLDER, item.config.getoption("record_originals"))]


def pytest_unconfigure() -> None:
    _running.clear()
