"""What every op means, in float64 NumPy, and how far a result may depart from that.

`DEFINITIONS[name]` takes the public op's arguments, as NumPy arrays of any dtype. A quantised weight is passed
dequantised. Float results are float64. Definitions trust their arguments: refusing bad ones is the ops' job.
"""

from wgpuops.reference import attention, convolution, elementwise, layouts, norms, pooling, resampling, tensors
from wgpuops.reference.accuracy import max_error, tolerance
from wgpuops.reference.registry import DEFINITIONS, ELEMENTWISE

# Importing a family registers its definitions.
_FAMILIES = (attention, convolution, elementwise, layouts, norms, pooling, resampling, tensors)

__all__ = ["DEFINITIONS", "ELEMENTWISE", "max_error", "tolerance"]
