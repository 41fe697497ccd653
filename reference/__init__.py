"""What every op means, in float64 NumPy, and how far a result may depart from that.

`DEFINITIONS[name]` takes the public op's arguments, as NumPy arrays of any dtype. A quantised weight is passed
dequantised. Float results are float64, and several results are a tuple. Definitions trust their arguments: refusing
bad ones is the ops' job.
"""

from wgpuops.reference import (
    attention,
    convolution,
    elementwise,
    generating,
    layouts,
    lines_and_volumes,
    norms,
    ordering,
    pooling,
    resampling,
    sampling,
    scattering,
    tensors,
)
from wgpuops.reference.accuracy import max_error, tolerance
from wgpuops.reference.registry import DEFINITIONS, ELEMENTWISE, STEPS

# Importing a family registers its definitions.
_FAMILIES = [attention, convolution, elementwise, generating, layouts, lines_and_volumes, norms, ordering, pooling]
_FAMILIES += [resampling, sampling, scattering, tensors]

__all__ = ["DEFINITIONS", "ELEMENTWISE", "STEPS", "max_error", "tolerance"]
