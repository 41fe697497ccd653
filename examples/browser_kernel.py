"""Translate an OpenCL kernel and export it as one HTML file: python examples/browser_kernel.py [PAGE.html]

Needs: pip install scikit-image
"""

import argparse
from pathlib import Path

import numpy as np
from skimage import data

import wgpuops as wo
from wgpuops.web import Slider

oil_paint = wo.translate(Path(__file__).parent / "kernels" / "oil_paint.cl")["oil_paint"]


def paint(photo: wo.Array, brush: wo.Array) -> dict[str, wo.Array]:
    """`photo` is RGBA bytes, [height, width, 4]."""
    height, width, _ = photo.shape
    painting = wo.zeros(photo.shape, np.uint8)
    oil_paint(photo, painting, brush, width, height, grid=(width, height), workgroup=(8, 8))
    return {"painting": painting}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", nargs="?", default="oil_paint.html")
    page = wo.export(
        paint,
        np.pad(data.chelsea(), [(0, 0), (0, 0), (0, 1)], constant_values=255),
        np.array([6], np.int32),
        path=parser.parse_args().page,
        sizes={"photo": (wo.Size(1, 2048), wo.Size(1, 2048), 4)},
        title="Oil paint",
        description="A Kuwahara filter, written in OpenCL and translated to WGSL.",
        show={"brush": Slider(1, 12)},
        single_file=True,
    )
    print(f"Wrote {page}; open it in a browser")
