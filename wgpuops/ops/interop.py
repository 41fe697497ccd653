"""NumPy's ufuncs and functions on arrays: each runs on the GPU or raises."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from wgpuops import ops
from wgpuops.ops.arguments import axis_indices, integers
from wgpuops.ops.arrays import Array
from wgpuops.ops.assembling import numpy_pad
from wgpuops.ops.assignment import store, store_result
from wgpuops.ops.pointwise_rules import BINARY
from wgpuops.ops.scattering import combine_at
from wgpuops.ops.sets import Runs

_OUR_NAMES = {"absolute": "abs", "rint": "round", "amax": "max", "amin": "min", "around": "round", "conjugate": "conj"}
# For each method of a ufunc, our name for it with each ufunc.
_REDUCE = {
    "add": "sum",
    "multiply": "prod",
    "maximum": "max",
    "minimum": "min",
    "logical_and": "all",
    "logical_or": "any",
}
_ACCUMULATE = {"add": "cumsum", "multiply": "cumprod"}
_AT = {"add": "sum", "multiply": "prod", "maximum": "amax", "minimum": "amin"}
# For each NumPy function that runs, its parameters. Those before "/" are passed on by position, and the others under
# the same name; after "*" they are keywords only. "..." stands for any number of arrays.
_PARAMETERS = {
    **dict.fromkeys(("sum", "prod"), "a / axis dtype * keepdims"),
    **dict.fromkeys(("mean", "min", "max", "argmax", "argmin", "all", "any", "count_nonzero"), "a / axis * keepdims"),
    **dict.fromkeys(("var", "std"), "a / axis * keepdims ddof correction"),
    **dict.fromkeys(("cumsum", "cumprod", "squeeze", "expand_dims"), "a / axis"),
    **dict.fromkeys(("cumulative_sum", "cumulative_prod"), "x / * axis dtype include_initial"),
    **dict.fromkeys(("copy", "ravel", "round", "nonzero", "flatnonzero"), "a /"),
    **dict.fromkeys(("matrix_transpose", "unique_all", "unique_counts", "unique_inverse", "unique_values"), "x /"),
    **dict.fromkeys(("real", "imag"), "val /"),
    **dict.fromkeys(("concatenate", "stack"), "arrays / axis"),
    **dict.fromkeys(("zeros_like", "ones_like"), "a / dtype"),
    **dict.fromkeys(("sort", "argsort"), "a / axis kind * stable descending"),
    **dict.fromkeys(("tril", "triu"), "m / k"),
    **dict.fromkeys(("isclose", "allclose"), "a b / rtol atol equal_nan"),
    **dict.fromkeys(("broadcast_arrays", "result_type"), "... /"),
    "astype": "x dtype / * copy",
    "bincount": "x / weights minlength",
    "broadcast_to": "array shape /",
    "can_cast": "from_ to /",
    "clip": "a / a_min a_max * min max",
    "diff": "a / n axis prepend append",
    "dot": "a b /",
    "einsum": "... / * optimize",
    "empty_like": "prototype / dtype",
    "flip": "m / axis",
    "full_like": "a fill_value / dtype",
    "histogram": "a / bins range density weights",
    "isin": "element test_elements / * invert",
    "meshgrid": "... / * indexing",
    "moveaxis": "a source destination /",
    "norm": "x / ord axis keepdims",
    "pad": "array pad_width / mode * constant_values",
    "repeat": "a repeats / axis",
    "reshape": "a shape / * copy",
    "roll": "a shift / axis",
    "searchsorted": "a v / side sorter",
    "split": "ary indices_or_sections / axis",
    "swapaxes": "a axis1 axis2 /",
    "take": "a indices / axis",
    "take_along_axis": "arr indices / axis",
    "tensordot": "a b / axes",
    "tile": "A reps /",
    "transpose": "a / axes",
    "unique": "ar / return_index return_inverse return_counts * equal_nan",
    "unstack": "x / * axis",
    "vecdot": "x1 x2 / * axis",
    "vector_norm": "x / * axis keepdims ord",
    "where": "... /",
}


def _unique(
    x: Array,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    equal_nan: bool = True,
) -> Any:
    runs = Runs("unique", x, None, tracked=return_index or return_inverse, equal_nan=equal_nan)
    wanted = {"indices": return_index, "inverse_indices": return_inverse, "counts": return_counts}
    extras = [getattr(runs, name) for name, is_wanted in wanted.items() if is_wanted]
    return (runs.values, *extras) if extras else runs.values


# Where NumPy's arguments are not ours. Every sort is stable, and every einsum picks its own order.
_ADAPTED: dict[str, Callable[..., Any]] = {
    "argsort": lambda x, kind=None, stable=None, **others: ops.argsort(x, **others),
    "clip": lambda x, a_min=None, a_max=None, **others: ops.clip(x, **{"min": a_min, "max": a_max, **others}),
    "einsum": lambda *operands, optimize=False: ops.einsum(*operands),
    "pad": numpy_pad,
    "sort": lambda x, kind=None, stable=None, **others: ops.sort(x, **others),
    "unique": _unique,
    "where": lambda condition, *choices: ops.where(condition, *choices) if choices else ops.nonzero(condition),
}


def _refusal(call: str) -> TypeError:
    return TypeError(f"{call} does not run on the GPU; call .numpy() on the array first to compute it on the host")


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    name = _OUR_NAMES.get(ufunc.__name__, "mod" if ufunc is np.remainder else ufunc.__name__)
    if method == "__call__" and name in ops.__all__:
        if not keywords or (name == "vecdot" and keywords.keys() == {"axis"}):
            return getattr(ops, name)(*inputs, **keywords)
        if keywords.keys() == {"out"} and isinstance(out := keywords["out"][0], Array):
            if name in BINARY:
                return store(out, BINARY[name].op, BINARY[name].operands(*inputs))
            return store_result(name, out, getattr(ops, name)(*inputs))
    given = {key: value for key, value in keywords.items() if value is not None or key == "axis"}
    if method == "reduce" and name in _REDUCE and given.keys() <= {"axis", "keepdims"}:
        return getattr(ops, _REDUCE[name])(*inputs, **{"axis": 0, **given})
    if method == "accumulate" and name in _ACCUMULATE and given.keys() <= {"axis"}:
        return getattr(ops, _ACCUMULATE[name])(*inputs, **{"axis": 0, **given})
    if method == "at" and name in _AT and isinstance(inputs[0], Array):
        return combine_at(*inputs, _AT[name])
    suffix = "" if method == "__call__" else f".{method}"
    raise _refusal(f"numpy.{ufunc.__name__}{suffix}({', '.join(f'{key}=' for key in keywords)})")


def _size(a: Array, axis: Any = None) -> int:
    axes = range(a.ndim) if axis is None else axis_indices("size", integers("size", "axis", axis), a.shape)
    return a._view.transpose(axes).size


_DESCRIBING: dict[Any, Callable[..., Any]] = {np.shape: lambda a: a.shape, np.ndim: lambda a: a.ndim, np.size: _size}


def call_function(function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    if function in _DESCRIBING:
        return _DESCRIBING[function](*args, **keywords)
    name = _OUR_NAMES.get(function.__name__, function.__name__)
    if function.__module__ not in ("numpy", "numpy.linalg") or name not in _PARAMETERS:
        raise _refusal(f"{function.__module__}.{function.__name__}")
    leading, _, rest = _PARAMETERS[name].partition("/")
    required, (optional, _, named) = leading.split(), (part.split() for part in rest.partition("*"))
    required = [str(number) for number in range(len(args))] if required == ["..."] else required
    given = dict(zip((*required, *optional), args, strict=False)) | dict(keywords)
    given = {key: value for key, value in given.items() if value is not None or key not in ("dtype", "out")}
    # Sums in float64 are asked for to gain digits, which float32 would not give.
    wants_float64 = name in ("sum", "prod") and np.dtype(given.get("dtype", np.float32)) == np.float64
    if len(args) > len(required + optional) or not given.keys() <= {*required, *optional, *named} or wants_float64:
        raise _refusal(f"{function.__module__}.{function.__name__} with these arguments")
    ours = _ADAPTED.get(name) or getattr(ops, name)
    return ours(*[given.pop(key, None) for key in required], **given)
