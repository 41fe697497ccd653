"""Export an image filter made of ops: python examples/browser_filter.py [FOLDER]

Needs: pip install scikit-image
"""

import argparse

import numpy as np
from skimage import data

import wgpuops as wo
from wgpuops.web import Slider

BLUR = np.tile(np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]) / 256, (3, 1, 1, 1))
SOBEL = np.outer([1, 2, 1], [-1, 0, 1]) / 4
SLOPES = np.stack([SOBEL, SOBEL.T])[:, None]


def ink_and_wash(photo: wo.Array, ink: wo.Array) -> dict[str, wo.Array]:
    """Dark outlines over pale colour. `photo` is [1, 3, height, width], from 0 to 1."""
    smooth = wo.conv2d(wo.pad(photo, (3, 3, 3, 3), mode="replicate"), BLUR, groups=3)
    slopes = wo.conv2d(smooth.mean(axis=1, keepdims=True), SLOPES)
    edges = wo.square(slopes).sum(axis=1, keepdims=True)
    wash = wo.sqrt(smooth[:, :, 1:-1, 1:-1])
    return {"drawing": wash * wo.exp(-400 * ink * edges)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default="filter_site")
    site = wo.export(
        ink_and_wash,
        data.chelsea().transpose(2, 0, 1)[None] / 255,
        np.array(0.5),
        path=parser.parse_args().folder,
        sizes={"photo": (1, 3, wo.Size(1, 2048), wo.Size(1, 2048))},
        title="Ink and wash",
        description="A blur, a Sobel operator and some arithmetic, fused into a few shaders.",
        show={"ink": Slider(0, 1)},
    )
    print(f"Wrote {site}; see it with: wgpuops serve {site}")
