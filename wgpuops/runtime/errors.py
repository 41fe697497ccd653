class DeviceError(RuntimeError):
    """The GPU is missing, lost or out of memory, or the work is past one of its limits."""
