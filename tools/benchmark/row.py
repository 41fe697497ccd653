"""A row of the benchmark as plain data, and the seeded values that every process makes for it."""

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Tensor = NDArray[Any]

# Large inputs repeat a run of random values. Its length is prime, so no wrong stride lands on the right value.
PERIOD = 1_000_003
INTEGER_SCALE = 100
SAMPLES = 4096
# The ops that are whole models. These are timed from NumPy in to NumPy out; all others on data already on the GPU.
NETWORKS = ("resnet18", "mobilenetv2")
ONNX_FILE = "onnx"
# The files of one language model that are timed token by token.
DECODERS = {
    "exported": "PyTorch's export",
    "quantised": "The same, optimised, in 4 bits",
    "built": "ORT's builder, in 4 bits",
}


class Shape(NamedTuple):
    """Of a Llama."""

    layers: int
    heads: int
    key_heads: int
    head_size: int
    hidden: int
    vocabulary: int
    positions: int = 2048

    @property
    def width(self) -> int:
        return self.heads * self.head_size

    def cache_names(self, prefix: str) -> list[str]:
        return [f"{prefix}.{layer}.{part}" for layer in range(self.layers) for part in ("key", "value")]

    def empty_cache(self, batch: int = 1) -> list[Tensor]:
        return [np.zeros((batch, self.key_heads, 0, self.head_size), np.float32)] * (2 * self.layers)


# Those of SmolLM2-135M, Llama 3.2 1B and Llama 3 8B, by layers and width.
LLAMAS = {
    "30 x 576": Shape(30, 9, 3, 64, 1536, 49_152),
    "16 x 2048": Shape(16, 32, 8, 64, 8192, 128_256),
    "32 x 4096": Shape(32, 32, 8, 128, 14_336, 128_256),
}


class Sampling(NamedTuple):
    samples: int
    seconds: float


@dataclass(frozen=True)
class Data:
    """An operand, uniform between `low` and `high`. A library may prepare a `constant` one before the clock starts."""

    shape: tuple[int, ...]
    low: float = -2.0
    high: float = 2.0
    constant: bool = False
    # Only for an operand that does not take its row's dtype.
    dtype: str | None = None
    seed: int = 0


@dataclass(frozen=True)
class Row:
    name: str
    op: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)
    group: str = ""
    size: str = ""
    dtype: str = "float32"
    peers: bool = True
    channels_last: bool = False
    # Quantise the weight to this many bits, and take turns between enough copies of it to defeat the cache.
    bits: int | None = None
    # The share of its operands' bytes that the op has to read.
    read: float = 1.0
    # The elements of the result, where those may outnumber the operands'.
    written: int = 0
    # Worth a search for the best kernel, in libraries that can make one.
    tune: bool = False
    # Ours, for `wo.compile`. The peers do as they always do.
    precision: Literal["exact", "fast"] = "exact"

    @property
    def is_model(self) -> bool:
        return self.op in (*NETWORKS, ONNX_FILE)

    @property
    def is_searched(self) -> bool:
        """Whether tinygrad gets its slow search. For convolutions that ends behind the other peers anyway."""
        return self.tune and self.op == "matmul"

    @property
    def sampling(self) -> Sampling:
        return Sampling(3, 0.03) if self.group in ("headline", "onnx") else Sampling(2, 0.01)

    @property
    def operands(self) -> list[Data]:
        """The Data among the arguments, each with its own seed and a dtype."""
        flat = [item for arg in self.args for item in (arg if isinstance(arg, list) else [arg])]
        found = [item for item in flat if isinstance(item, Data)]
        return [replace(data, seed=seed, dtype=data.dtype or self.dtype) for seed, data in enumerate(found)]

    @property
    def operand_bytes(self) -> int:
        return sum(math.prod(data.shape) * np.dtype(data.dtype).itemsize for data in self.operands)

    @property
    def footprint(self) -> int:
        return self.operand_bytes + self.written * np.dtype(self.dtype).itemsize

    @property
    def is_large(self) -> bool:
        return self.footprint > 32 << 20

    def arguments(self, operands: list[Any]) -> list[Any]:
        """`args`, with `operands` in place of the Data."""
        rest = iter(operands)

        def fill(arg: Any) -> Any:
            if isinstance(arg, list):
                return [fill(item) for item in arg]
            return next(rest) if isinstance(arg, Data) else arg

        return [fill(arg) for arg in self.args]


@lru_cache(maxsize=6)
def values(data: Data) -> Tensor:
    count = math.prod(data.shape)
    run: Tensor = np.random.default_rng(data.seed).uniform(data.low, data.high, min(count, PERIOD))
    if data.dtype == "bool":
        run = run > 0
    elif data.dtype == "int32":
        run = np.floor(run * INTEGER_SCALE)
    return np.resize(run.astype(data.dtype), data.shape)


def sample(array: Tensor) -> Tensor:
    """The elements that are checked: the first, the last, and a seeded choice between."""
    places = np.random.default_rng(0).integers(array.size, size=SAMPLES)
    places[:2] = 0, array.size - 1
    return np.asarray(array.flat[places] if array.size > SAMPLES else array.flatten())
