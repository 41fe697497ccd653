"""`wgpuops devices --test`: every kernel family on one device, as users get it, against the float64 definitions."""
