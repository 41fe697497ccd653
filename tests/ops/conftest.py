import pytest

import wgpuops as wo
from support.running import checked_device


@pytest.fixture(autouse=True, scope="module")
def poisoned_memory():
    """An element that a kernel fails to write reads as NaN, and a write past an array's end raises."""
    with wo.use(checked_device()):
        yield
