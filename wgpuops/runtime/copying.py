"""Copies between host arrays and mapped buffers. One core moves a fraction of what the bus can."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

THREADS = min(4, (os.cpu_count() or 1) // 2)
# A smaller share takes less time than waking a thread.
MIN_SHARE_BYTES = 1 << 20

_pool = ThreadPoolExecutor(4, thread_name_prefix="wgpuops-copy")


def copy_bytes(target: NDArray[np.uint8], source: NDArray[np.uint8], owner: object) -> None:
    """`owner` keeps the mapped memory alive for a thread that is still copying when Ctrl-C ends the call."""
    shares = min(THREADS, source.size // MIN_SHARE_BYTES)
    if shares < 2:
        target[:] = source
        return

    def copy(share: int, _: object) -> None:
        part = slice(source.size * share // shares, source.size * (share + 1) // shares)
        target[part] = source[part]

    try:
        others = _pool.map(copy, range(1, shares), [owner] * (shares - 1))
    except RuntimeError:  # Python starts no threads once it has begun to exit.
        target[:] = source
        return
    copy(0, owner)
    list(others)
