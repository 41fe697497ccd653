"""The child process: reads pickled requests from standard input and answers each on standard output."""

import functools
import os
import pickle
import queue
import sys
import threading
from pathlib import Path

from wgpuops.crosscheck.backends.interface import Backend, BackendUnavailable, Call, KernelFailure, Program
from wgpuops.extras import needs_extra

Request = tuple[Program, Call] | None


@functools.cache
def _backend(language: str, scratch: Path) -> Backend:
    try:
        with needs_extra("crosscheck"):
            if language == "opencl":
                from wgpuops.crosscheck.backends.opencl import OpenCL

                return OpenCL(scratch)
            if language == "glsl":
                from wgpuops.crosscheck.backends.glsl import Vulkan

                return Vulkan(scratch)
            if sys.platform == "darwin" and os.environ.get("WGPUOPS_METAL") != "cpu":
                from wgpuops.crosscheck.backends.metal_apple import AppleMetal

                return AppleMetal(scratch)
            from wgpuops.crosscheck.backends.metal_cpu import MetalOnCpu

            return MetalOnCpu(scratch)
    except ImportError as error:
        raise BackendUnavailable(str(error)) from error


def _answer(language: str, scratch: Path, request: Request) -> object:
    try:
        backend = _backend(language, scratch)
        return backend.name if request is None else backend.run(*request)
    except Exception as error:
        # A driver's own exception classes need not exist, or unpickle, in the parent.
        for kind in (BackendUnavailable, KernelFailure, ValueError, TypeError):
            if isinstance(error, kind):
                return kind(str(error))
        return KernelFailure(f"the {language} backend failed: {type(error).__name__}: {error}")


def _listen(requests: "queue.Queue[Request]") -> None:
    """Runs beside the kernel, so that even a hung worker exits when its parent has gone."""
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    except EOFError:
        os._exit(0)
    except Exception as error:
        print(f"an argument cannot be passed to a kernel: {error}", file=sys.stderr, flush=True)
        os._exit(1)


def main(language: str, scratch: Path) -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A kernel's printf must not land among the replies.
    requests: queue.Queue[Request] = queue.Queue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    while True:
        pickle.dump(_answer(language, scratch, requests.get()), replies)
        replies.flush()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
