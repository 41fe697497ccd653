"""The child process: reads pickled requests from standard input and answers each on standard output."""

import functools
import os
import pickle
import pkgutil
import queue
import sys
import threading
from pathlib import Path
from typing import BinaryIO

from wgpuops.crosscheck.backends.interface import Backend, BackendUnavailable, Call, KernelFailure, Program
from wgpuops.extras import needs_extra

Request = tuple[Program, Call] | None
# Each language's backends. The first is the default, and WGPUOPS_<LANGUAGE> names another.
_BACKENDS = {
    "opencl": {"opencl": "opencl:OpenCL"},
    "glsl": {"vulkan": "glsl:Vulkan"},
    "metal": {"cpu": "metal_cpu:MetalOnCpu", "gpu": "metal_apple:AppleMetal"},
    "cuda": {"any": "cuda_gpu:gpu_or_cpu", "gpu": "cuda_gpu:NvidiaGpu", "cpu": "cuda_cpu:CudaOnCpu"},
}


@functools.cache
def _backend(language: str, scratch: Path) -> Backend:
    choices, variable = _BACKENDS[language], f"WGPUOPS_{language.upper()}"
    choice = os.environ.get(variable, "").strip().lower() or next(iter(choices))
    if choice not in choices:
        raise ValueError(f"{variable} is {choice!r}; choose from {', '.join(choices)}")
    try:
        with needs_extra("crosscheck"):
            backend: Backend = pkgutil.resolve_name(f"{__package__}.{choices[choice]}")(scratch)
            return backend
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


def _listen(source: BinaryIO, requests: "queue.Queue[Request]") -> None:
    """Runs beside the kernel, so that even a hung worker exits when its parent has gone."""
    try:
        while True:
            requests.put(pickle.load(source))
    except EOFError:
        os._exit(0)
    except Exception as error:
        print(f"an argument cannot be passed to a kernel: {error}", file=sys.stderr, flush=True)
        os._exit(1)


def main(language: str, scratch: Path) -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A kernel's printf must not land among the replies.
    # On Windows, a read that waits on standard input would block any library that looks at it while it loads.
    source = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    requests: queue.Queue[Request] = queue.Queue()
    threading.Thread(target=_listen, args=(source, requests), daemon=True).start()
    while True:
        pickle.dump(_answer(language, scratch, requests.get()), replies)
        replies.flush()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
