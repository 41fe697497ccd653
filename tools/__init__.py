"""Tools for working on wgpuops, run from a checkout with `python -m`."""

import os
import sys

# That puts the checkout first on the path, where its wgpuops/ would hide an installed one. It cannot stand in for
# that, since reference/ and wgsl/ join the package only when it is installed.
_CHECKOUT = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
sys.path.sort(key=lambda entry: os.path.realpath(entry) == _CHECKOUT)
