"""Asks for one of the cross-check's backends in a test."""

from support.backends import missing
from wgpuops.crosscheck import backends


def require_backend(language):
    try:
        return backends.backend_name(language)
    except backends.BackendUnavailable as error:
        return missing(str(error))
