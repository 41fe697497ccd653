"""The array type: a buffer and a view of it."""

import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from wgpuops import ops
from wgpuops.ops.dtypes import DType
from wgpuops.ops.interception import interceptor
from wgpuops.ops.view import Shape, View
from wgpuops.runtime import Device, Storage

# repr shows the values of arrays up to this size; larger ones are not worth a download.
_REPR_SIZE = 10_000
_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
_DLPACK_DEVICES, _DLPACK_WEBGPU = {"Vulkan": 7, "Metal": 8}, 15


def _operator(name: str, reflected: bool = False) -> Callable[["Array", Any], "Array"]:
    def method(self: "Array", other: Any) -> "Array":
        if other is None or isinstance(other, str):
            return NotImplemented  # type: ignore[no-any-return]
        function: Callable[[Any, Any], Array] = getattr(ops, name)
        return function(other, self) if reflected else function(self, other)

    return method


def _augmented(name: str) -> Callable[["Array", Any], "Array"]:
    def method(self: "Array", other: Any) -> "Array":
        return getattr(ops, name)(self, other) if self._is_scalar else ops.update(name, self, other)

    return method


def _method(name: str) -> Callable[..., "Array"]:
    def method(self: "Array", *args: Any, **kwargs: Any) -> "Array":
        result: Array = getattr(ops, name)(self, *args, **kwargs)
        return result

    method.__doc__ = f"The same as `wo.{name}`."
    return method


class Array:
    """An n-dimensional array on a GPU. Make one with `wo.array`. Only assignments and kernels change it."""

    __slots__ = ("__weakref__", "_is_read_only", "_is_scalar", "_storage", "_view")
    __array_priority__ = 100

    def __init__(self, storage: Any, view: View, is_read_only: bool = False) -> None:
        # A Storage, or a tracer's stand-in for one.
        self._storage = storage
        self._view = view
        self._is_read_only = is_read_only
        # Where NumPy would give a scalar, `+=` makes a new array, as it makes a new number.
        self._is_scalar = False

    def _viewed(self, view: View) -> "Array":
        return Array(self._storage, view, self._is_read_only)

    @property
    def shape(self) -> Shape:
        return self._view.shape

    @property
    def dtype(self) -> DType:
        return self._view.dtype

    @property
    def ndim(self) -> int:
        return self._view.ndim

    @property
    def size(self) -> int:
        return self._view.size

    @property
    def nbytes(self) -> int:
        return self._view.nbytes

    @property
    def device(self) -> Device:
        device: Device = self._storage.device
        return device

    @property
    def T(self) -> "Array":
        return ops.transpose(self)

    @property
    def mT(self) -> "Array":
        return ops.matrix_transpose(self)

    def to_device(self, device: Device | str, /, *, stream: None = None) -> "Array":
        """This array if it is on the device, and otherwise a copy there."""
        return ops.asarray(self, device=device)

    def numpy(self) -> NDArray[Any]:
        """Wait for the GPU and return the values as a new C-ordered NumPy array."""
        if not isinstance(self._storage, Storage):
            raise TypeError(
                "an array has no values while its function is being traced, so it cannot be read or steer an `if`; "
                "use wo.where, or read it outside the compiled function"
            )
        if (active := interceptor.get()) is not None:
            active.read(self)
        view = self._view
        if not view.is_contiguous:
            return ops.contiguous_now(self).numpy()
        data = self.device.read(self._storage, view.offset * view.dtype.itemsize, view.nbytes)
        return data.view(view.dtype).reshape(view.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("an array on the GPU cannot be given to NumPy without a copy")
        return np.asarray(self.numpy(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        return ops.interop.call_ufunc(ufunc, method, inputs, keywords)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, keywords: Any) -> Any:
        return ops.interop.call_function(function, args, keywords)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, *_API_VERSIONS):
            raise ValueError(f"the array API's versions here are {', '.join(_API_VERSIONS)}; got {api_version!r}")
        return sys.modules["wgpuops"]

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_DEVICES.get(self.device.backend, _DLPACK_WEBGPU), 0

    def __dlpack__(
        self, /, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        """A copy on the host, since no other library can reach a buffer of wgpu's."""
        if copy is False:
            raise BufferError("an array on the GPU cannot be given to another library without a copy")
        versioned = (
            {} if max_version is None and dl_device is None else {"max_version": max_version, "dl_device": dl_device}
        )
        return self.numpy().__dlpack__(**versioned)

    def item(self) -> Any:
        if self.size != 1:
            raise ValueError(f"only an array of one element converts to a Python value, got shape {self.shape}")
        return self.numpy().item()

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError(f"only a 0-d array of integers is an index, got {self.dtype} of shape {self.shape}")
        return int(self)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Array"]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        described = f"shape={self.shape}, dtype={self.dtype}"
        if not isinstance(self._storage, Storage):
            return f"Array(traced, {described})"
        if self.size > _REPR_SIZE:
            return f"Array({described})"
        return f"Array({np.array2string(self.numpy(), separator=', ', prefix='Array(')}, {described})"

    def __reduce__(self) -> tuple[Any, ...]:
        return ops.array, (self.numpy(),)

    def __copy__(self) -> "Array":
        return ops.array(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Array":
        return ops.copy(self)

    def __getitem__(self, key: Any) -> "Array":
        return ops.index(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        ops.set_items(self, key, value)

    def reshape(self, *shape: Any) -> "Array":
        return ops.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> "Array":
        return ops.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self) -> "Array":
        """A copy, in one dimension."""
        return ops.copy(self).reshape(self.size)

    def sort(self, *args: Any, **kwargs: Any) -> None:
        """`wo.sort`, in place as in NumPy."""
        self[...] = ops.sort(self, *args, **kwargs)

    astype, copy, clip, cumsum = _method("astype"), _method("copy"), _method("clip"), _method("cumsum")
    squeeze, swapaxes, ravel = _method("squeeze"), _method("swapaxes"), _method("ravel")
    sum, mean, prod, cumprod = _method("sum"), _method("mean"), _method("prod"), _method("cumprod")
    min, max, argmin, argmax = _method("min"), _method("max"), _method("argmin"), _method("argmax")
    all, any, var, std = _method("all"), _method("any"), _method("var"), _method("std")
    argsort, topk, searchsorted = _method("argsort"), _method("topk"), _method("searchsorted")
    take, repeat, nonzero = _method("take"), _method("repeat"), _method("nonzero")
    dot, round = _method("dot"), _method("round")

    __pos__ = __copy__
    __neg__, __abs__, __invert__ = _method("negative"), _method("abs"), _method("invert")
    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", True)
    __and__, __rand__ = _operator("bitwise_and"), _operator("bitwise_and", True)
    __or__, __ror__ = _operator("bitwise_or"), _operator("bitwise_or", True)
    __xor__, __rxor__ = _operator("bitwise_xor"), _operator("bitwise_xor", True)
    __lshift__, __rlshift__ = _operator("left_shift"), _operator("left_shift", True)
    __rshift__, __rrshift__ = _operator("right_shift"), _operator("right_shift", True)
    __ilshift__, __irshift__ = _augmented("left_shift"), _augmented("right_shift")
    __iadd__, __isub__, __imul__ = _augmented("add"), _augmented("subtract"), _augmented("multiply")
    __itruediv__, __ifloordiv__, __imod__ = _augmented("divide"), _augmented("floor_divide"), _augmented("mod")
    __ipow__, __imatmul__ = _augmented("power"), _augmented("matmul")
    __iand__, __ior__, __ixor__ = _augmented("bitwise_and"), _augmented("bitwise_or"), _augmented("bitwise_xor")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __hash__ = None  # type: ignore[assignment]
