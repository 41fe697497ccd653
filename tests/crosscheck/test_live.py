"""The unchanged originals on their own backends."""

import pytest

from support.original_backends import require_backend
from wgpuops.crosscheck.check import check
from wgpuops.crosscheck.recordings import Recordings
from wgpuops.crosscheck.trials import Originals
from wgpuops.reference.catalogue import FILES, ORIGINALS


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.path)
def test_the_recordings_are_of_these_sources(file, originals):
    assert Originals(originals).fingerprint(file) == Recordings().fingerprint(file)


@pytest.mark.slow
@pytest.mark.parametrize("file", FILES, ids=lambda file: file.path)
def test_every_original_passes_live(file, originals):
    require_backend(file.language)
    rows = list(check([original for original in ORIGINALS if original.file == file], Originals(originals), seed=1))
    assert {row.original.kernel: row.op.reason for row in rows if row.op.status != "pass"} == {}
    assert all(row.live for row in rows)
    assert [(row.original.kernel, defect.case) for row in rows for defect in row.defects if not defect.seen] == []
