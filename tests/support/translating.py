"""Short ways to translate and run a kernel written in a test."""

import numpy as np

import wgpuops as wo


def translated(language, source, **options):
    translation = wo.translate(source=source, language=language, **options)
    return translation[next(iter(translation.sources))]


def run(language, source, *arguments, size, dtype=np.float32, grid=1, **keywords):
    """The kernel's first argument, which starts as `size` zeros, after a call."""
    out = np.zeros(size, dtype)
    translated(language, source)(out, *arguments, grid=grid, **keywords)
    return out
