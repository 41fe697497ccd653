class DeviceError(RuntimeError):
    """The GPU is missing, lost or out of memory, or the work is past one of its limits."""


class DeviceLostError(DeviceError):
    """The device can do no more work, and its arrays are gone."""


class OutOfMemoryError(DeviceError, MemoryError):
    """An allocation failed. The device and its arrays are unharmed."""


class ShaderError(DeviceError, ValueError):
    """A shader does not compile, or does not match what is bound to it."""


class OutOfRangeError(ValueError, IndexError):
    """A ValueError like all bad input, and the IndexError that NumPy raises."""
