"""A call of an op as data, so that one case serves the library, the definition and PyTorch."""

import numpy as np

from wgpuops.reference import DEFINITIONS, ELEMENTWISE, max_error, tolerance

FLOATS = (np.float32, np.float16)
NUMBERS = (*FLOATS, np.int32)
INTEGERS = (np.int32, np.int64, np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.uint64)
ALL_DTYPES = (*NUMBERS, np.bool_, np.uint8, np.int8, np.int64)


class Call:
    def __init__(self, op, /, *args, **kwargs):
        self.op, self.args, self.kwargs = op, args, kwargs

    def __repr__(self):
        described = self.map_arrays(lambda x: f"{x.dtype}{x.tolist() if x.size <= 6 else x.shape}")
        named = (f"{key}={value}" for key, value in described.kwargs.items())
        return f"{self.op}({', '.join([*map(str, described.args), *named])})"

    def map_arrays(self, function):
        def convert(value):
            if isinstance(value, list):
                return [convert(item) for item in value]
            return function(value) if isinstance(value, np.ndarray) else value

        return Call(self.op, *map(convert, self.args), **{key: convert(value) for key, value in self.kwargs.items()})

    @property
    def arrays(self):
        found = []
        self.map_arrays(found.append)
        return found

    def results(self, function):
        given = function(*self.args, **self.kwargs)
        return given if isinstance(given, tuple) else (given,)

    def apply(self, function):
        """The result, or the first of several."""
        return self.results(function)[0]

    def expected_results(self):
        return self.results(DEFINITIONS[self.op])

    def expected(self):
        return self.apply(DEFINITIONS[self.op])


def assert_close(actual, expected, *, elementwise=False, winograd=False, what="result"):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, f"{what} has shape {actual.shape}, not {expected.shape}"
    error, limit = max_error(actual, expected, elementwise=elementwise), tolerance(actual.dtype, winograd=winograd)
    if error > limit:
        with np.errstate(all="ignore"):
            wrong = ~np.isclose(actual, expected, rtol=limit, atol=limit / 10, equal_nan=True)
        raise AssertionError(
            f"{what} has error {error:.3g}, over {limit}. {wrong.sum()} of {wrong.size} elements differ, first at "
            f"{np.argwhere(wrong)[:4].tolist()}: {actual[wrong][:4]} for {expected[wrong][:4]}"
        )


def assert_result(call, actual, expected=None):
    assert_close(
        actual,
        call.expected() if expected is None else expected,
        elementwise=call.op in ELEMENTWISE,
        winograd=call.kwargs.get("algorithm") == "winograd",
        what=repr(call),
    )


def sample(shape, dtype=np.float32, seed=0):
    """Random values. Floats are multiples of 1/65536, so their short sums are exact: a lone result that happens to
    cancel then has no rounding error to magnify. Yet they have more digits than a float16 holds."""
    rng = np.random.default_rng([seed, *shape])
    if np.dtype(dtype).kind == "f":
        return np.asarray(np.round(rng.standard_normal(shape) * 65536) / 65536, dtype)
    if np.dtype(dtype).kind == "b":
        return np.asarray(rng.random(shape) < 0.6)
    return np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))


def f32(*values):
    return np.array(values, np.float32)


def i32(*values):
    return np.array(values, np.int32)
