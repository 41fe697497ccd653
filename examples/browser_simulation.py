"""Export a simulation whose state stays on the GPU: python examples/browser_simulation.py [FOLDER]"""

import argparse
from pathlib import Path

import numpy as np

import wgpuops as wo
from wgpuops.web import Image, Slider

WIDTH, HEIGHT = 288, 192
STEPS_A_FRAME = 16
DEEP, BRIGHT = np.float32([0.06, 0.09, 0.25]), np.float32([1.0, 0.8, 0.45])

react = wo.translate(Path(__file__).with_suffix(".cl"))["react"]


def first_cells() -> wo.Array:
    """Food everywhere, and a few patches that have begun to eat it."""
    patches = np.random.default_rng(0).random((HEIGHT // 8, WIDTH // 8)) < 0.04
    return wo.array(np.where(np.kron(patches, np.ones((8, 8)))[..., None], [0.5, 0.25], [1.0, 0.0]))


# The function writes this array, so in the browser it is state.
cells = first_cells()


def advance(feed: wo.Array, kill: wo.Array) -> dict[str, wo.Array]:
    between = wo.zeros(cells.shape)
    for _ in range(STEPS_A_FRAME // 2):
        react(cells, between, feed, kill, grid=(WIDTH, HEIGHT), workgroup=(16, 16))
        react(between, cells, feed, kill, grid=(WIDTH, HEIGHT), workgroup=(16, 16))
    return {"pattern": DEEP + (BRIGHT - DEEP) * wo.clip(3 * cells[..., 1:], 0, 1)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default="simulation_site")
    site = wo.export(
        advance,
        np.array([0.055]),
        np.array([0.062]),
        path=parser.parse_args().folder,
        title="Reaction and diffusion",
        description="The Gray-Scott model, written in OpenCL and translated to WGSL.",
        show={"feed": Slider(0.02, 0.07), "kill": Slider(0.05, 0.07), "pattern": Image()},
    )
    print(f"Wrote {site}; see it with: wgpuops serve {site}")
