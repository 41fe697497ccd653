"""Random functions of (N, C, H, W) arrays, for any sizes from 1 up."""

import numpy as np
from hypothesis import strategies as st

import wgpuops as wo
from wgpuops.graph import cover, declare, trees
from wgpuops.ops.view import dense
from wgpuops.runtime import Capabilities

CHANNELS = 4


def weights(seed, *shape):
    return np.random.default_rng(seed).uniform(-0.5, 0.5, shape).astype(np.float32)


def like(y, x):
    return y if y.shape == x.shape else wo.interpolate(y[:1], size=x.shape[2:], mode="bilinear")


def written(x, y, k):
    x = x.copy()
    x[:, k % CHANNELS, ::2] += like(y, x)[:, 0, ::2]
    x[..., -1] = 0.5
    return x


def attended(x, y, k):
    return wo.scaled_dot_product_attention(*[each.transpose(0, 2, 3, 1) for each in (x, x, x * 2)], is_causal=k > 4)


def taken(x, y, k):
    rows = wo.full(x.shape[3], x.shape[2] - 1) - (wo.ones(x.shape[3], np.int64).cumsum() % x.shape[2])
    return wo.take(x, rows, 2)


def along(k):
    return (0, 2, 3)[k % 3]


# Each takes two earlier values and a small number, and keeps the channels.
STEPS = {
    "add": lambda x, y, k: x + like(y, x),
    "swish": lambda x, y, k: x * wo.sigmoid(x),
    "half": lambda x, y, k: (x * 8).astype(np.int8).astype(np.float16).astype(np.float32) * 0 + x,
    "by size": lambda x, y, k: x / x.shape[along(k)] ** 0.5 + (x.size % 7 - 3) * 0.1,
    "branch": lambda x, y, k: x + 1 if x.shape[along(k)] % 3 or x.shape[2] > x.shape[3] else -x,
    "pinned": lambda x, y, k: x + weights(k, x.shape[3]),
    "table": lambda x, y, k: x + wo.exp(wo.array(weights(k, 4096))[k : k + x.shape[3]]),
    "transpose": lambda x, y, k: x.transpose([(0, 1, 3, 2), (2, 1, 0, 3)][k % 2]),
    "reshape": lambda x, y, k: x.reshape(x.shape[0], CHANNELS, x.shape[3], -1),
    "flip": lambda x, y, k: x[(slice(None),) * (k % 4) + (slice(None, None, -1),)],
    "slice": lambda x, y, k: [x[:, :, x.shape[2] // 2 :], x[..., :5], x[..., -3:], x[::2]][k % 4],
    "join": lambda x, y, k: wo.concatenate([x, x[:1] if k % 3 == 0 else wo.tanh(x)], along(k)),
    "pad": lambda x, y, k: wo.pad(x, (1, -x.shape[3] % 4, 0, k % 2), ("constant", "replicate")[k // 4]),
    "centre": lambda x, y, k: x - wo.mean(x, [0, 1, 2, 3, (2, 3), None][k % 6], keepdims=True),
    "max": lambda x, y, k: x - wo.max(x, k % 4, keepdims=True),
    "cumsum": lambda x, y, k: wo.cumsum(x, k % 4) / x.shape[k % 4],
    "softmax": lambda x, y, k: wo.softmax(x, k % 4),
    "norm": lambda x, y, k: wo.layer_norm(x, x.shape[2 + k % 2 :], eps=0.1),
    "gram": lambda x, y, k: x @ x.swapaxes(2, 3) / x.shape[3],
    "linear": lambda x, y, k: wo.linear(x.transpose(0, 2, 3, 1), weights(k, 4, 4), weights(k, 4)).transpose(0, 3, 1, 2),
    "attention": lambda x, y, k: attended(x, y, k).transpose(0, 3, 1, 2),
    "conv": lambda x, y, k: wo.conv2d(x, weights(k, 4, 4, 3, 3) / 2, stride=1 + k % 2, padding=1),
    "winograd": lambda x, y, k: wo.conv2d(x, weights(k, 4, 4, 3, 3) / 2, padding=1, algorithm="winograd"),
    "depthwise": lambda x, y, k: wo.conv2d(x, weights(k, 4, 1, 3, 3), padding=1, groups=4),
    "transposed": lambda x, y, k: wo.conv_transpose2d(x, weights(k, 4, 4, 2 + k % 3, 2), stride=2),
    "pool": lambda x, y, k: (wo.max_pool2d, wo.avg_pool2d)[k % 2](x, 3, 2, 1, ceil_mode=k > 3),
    "adaptive": lambda x, y, k: x + like(wo.adaptive_avg_pool2d(x, 1 + k % 3), x),
    "resize": lambda x, y, k: wo.interpolate(x, scale_factor=(2, 1.5), mode=("nearest", "bicubic")[k % 2]),
    "write": written,
    "take": taken,
}

_back = st.sampled_from([1, 1, 1, 2, 3])
programs = st.lists(st.tuples(st.sampled_from(sorted(STEPS)), _back, _back, st.integers(0, 7)), min_size=1, max_size=4)


def build(program):
    def function(a, b):
        values = [a, b]
        for name, first, second, k in program:
            values.append(STEPS[name](values[-first % len(values)], values[-second % len(values)], k))
        return values[-1], values[-2]

    return function


def plans_for(function, sizes, /, *args, limits=None, **kwargs):
    """The plans that an export would hold."""
    arrays = []
    arguments = trees.flatten_call(function, args, kwargs, arrays)
    views = [dense(each.shape, each.dtype) for each in arrays]
    return cover(function, arguments, views, declare(function, arguments, sizes), limits or Capabilities())
