"""The catalogue and its recordings against the float64 definitions. No device is involved."""

import json
import shutil
from collections import Counter

import pytest

from wgpuops.crosscheck.check import departure
from wgpuops.crosscheck.recordings import SHIPPED, Recordings, StaleRecording
from wgpuops.reference import max_error
from wgpuops.reference.catalogue import ORIGINALS


@pytest.fixture(scope="module")
def recordings():
    return Recordings()


def test_there_are_66_originals_and_each_has_cases_outside_its_defects():
    assert Counter(original.file.language for original in ORIGINALS) == {"metal": 54, "opencl": 11, "glsl": 1}
    assert len({original.name for original in ORIGINALS}) == 66
    for original in ORIGINALS:
        assert len({case.name for case in original.cases}) == len(original.cases)
        assert any(not case.defect for case in original.cases)


@pytest.mark.parametrize("original", ORIGINALS, ids=lambda original: original.name)
def test_a_recording_departs_from_the_definition_only_at_a_defect(original, recordings):
    for case in original.cases:
        trial = original.trial(case)
        assert original.kernel in [dispatch.kernel for dispatch in trial.dispatches]
        result = recordings.result(original, case, trial)
        if case.defect:
            assert departure(result, trial), case.name
        else:
            error = max_error(result.values, trial.equivalent.by_definition(), elementwise=trial.elementwise)
            assert error <= trial.limit, case.name
            assert not result.stray_writes, case.name


def test_the_recordings_are_small_and_hold_nothing_unused():
    assert sum(file.stat().st_size for file in SHIPPED.iterdir()) < 5_000_000
    index = json.loads((SHIPPED / "index.json").read_text())
    assert len(index["inputs"]) == sum(len(original.cases) for original in ORIGINALS)


def test_a_recording_of_other_inputs_is_refused(recordings):
    original = ORIGINALS[0]
    with pytest.raises(StaleRecording, match="no output was recorded for these inputs"):
        recordings.result(original, original.cases[0], original.trial(original.cases[0], seed=1))


def test_recordings_of_a_newer_version_are_refused(tmp_path):
    shutil.copy(SHIPPED / "outputs.npz", tmp_path)
    (tmp_path / "index.json").write_text('{"version": 2}')
    with pytest.raises(ValueError, match="have version 2; this wgpuops reads 1"):
        Recordings(tmp_path)
