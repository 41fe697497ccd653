"""Map a compiled model over a Dask array, one chunk of images at a time.

    pip install "dask[array]"
    python examples/dask_batches.py

A compiled function pickles, so any scheduler will do. Each worker traces it once for each shape of chunk.
"""

from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import NDArray

import wgpuops as wo

FEATURES = 16
FILTERS = np.random.default_rng(0).standard_normal((FEATURES, 3, 3, 3), np.float32)


@wo.compile
def embed(images: wo.Array) -> wo.Array:
    return wo.relu(wo.conv2d(images, FILTERS, stride=2)).mean(axis=(2, 3))


def embed_chunk(images: NDArray[np.float32]) -> Any:
    return embed(images).numpy()


def make_images(count: int) -> Any:
    return da.random.default_rng(0).random((count, 3, 32, 32), dtype=np.float32, chunks=(8, -1, -1, -1))


def embed_all(images: Any) -> Any:
    chunks = (images.chunks[0], (FEATURES,))
    return images.map_blocks(embed_chunk, drop_axis=(2, 3), chunks=chunks, meta=np.empty((0, 0), np.float32))


if __name__ == "__main__":
    features = embed_all(make_images(100)).compute(scheduler="processes", num_workers=2)
    print(features.shape, features.mean())
