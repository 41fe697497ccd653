"""What PyTorch's exporter gets wrong, `from_torch` gets right or refuses."""

import numpy as np
import pytest

import wgpuops as wo
from support.backends import require_module

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def torch():
    require_module("onnxscript")
    return require_module("torch")


def module_of(torch, function):
    return type("Function", (torch.nn.Module,), {"forward": lambda self, x: function(x)})().eval()


def ramp(torch, *shape):
    return torch.arange(float(np.prod(shape))).reshape(shape).sin()


def expect_same(function, module, x):
    for actual, expected in zip(function(x), module(x), strict=True):
        np.testing.assert_allclose(actual.numpy(), expected.numpy(), rtol=2e-5, atol=2e-6 * expected.ndim, strict=True)


def test_numbers_at_the_edges(torch):
    functional = torch.nn.functional

    def forward(x):
        unary = (torch.log1p, torch.expm1, torch.erfc, torch.signbit, functional.logsigmoid)
        turned = torch.atan2(x[:, None], x).flatten()
        return [
            *(each(x.clamp(-0.5, 8.0)) for each in unary[:3]),
            *(each(x) for each in unary[3:]),
            turned,
            torch.logaddexp(x, x),
            x.logcumsumexp(0),
        ]

    module, x = module_of(torch, forward), torch.tensor([-200, -100, -1, -0.0, 0, 1e-8, 1, 6, 100])
    function = wo.from_torch(module, torch.ones(9))
    expect_same(function, module, x)
    np.testing.assert_allclose([each.numpy()[5] for each in function(x)[:2]], 1e-8, rtol=1e-5)


def test_pools_and_resizes_at_every_size(torch):
    functional = torch.nn.functional

    def forward(x):
        return [
            functional.adaptive_avg_pool2d(x, (2, 7)),
            functional.adaptive_avg_pool1d(x[0], 4),
            functional.adaptive_avg_pool3d(x, (1, 3, 2)),
            functional.interpolate(x, (3, 2), mode="area"),
            functional.avg_pool2d(x, 2, divisor_override=1),
            functional.avg_pool1d(x[0], 3, 2, 1, ceil_mode=True),
            functional.interpolate(x, scale_factor=0.5, mode="bilinear", antialias=True),
            functional.interpolate(x, scale_factor=1.3, mode="bilinear"),
            functional.interpolate(x, (x.shape[2] + 3, 2 * x.shape[3]), mode="bicubic", align_corners=True),
            functional.interpolate(x[0], scale_factor=1.7, mode="linear"),
            functional.interpolate(x[0], 5, mode="nearest-exact"),
        ]

    module, sizes = module_of(torch, forward), {"x": (1, 2, wo.Size(4, 40), wo.Size(4, 40))}
    function = wo.from_torch(module, ramp(torch, 1, 2, 8, 14), sizes=sizes)
    for shape in ((8, 14), (26, 15), (5, 4)):
        expect_same(function, module, ramp(torch, 1, 2, *shape))


def test_a_picture_of_bytes_is_resized_to_within_one_step(torch):
    module = module_of(torch, lambda x: torch.nn.functional.interpolate(x, (7, 9), mode="bilinear", antialias=True))
    x = (ramp(torch, 1, 3, 12, 5).abs() * 255).byte()
    result = wo.from_torch(module, x)(x).numpy()
    assert result.dtype == np.uint8 and np.abs(result.astype(int) - module(x).numpy()).max() <= 1


def test_masked_rows_shared_heads_and_scattered_means(torch):
    attend = torch.nn.functional.scaled_dot_product_attention
    mask = torch.tensor([[True, False, True], [False] * 3, [True] * 3])

    def forward(x):
        repeated = x[:, :2, None].expand(1, 2, 2, 3, 8).reshape(x.shape)
        mean = x[0, 0].scatter_reduce(0, torch.tensor([[0], [0], [2]]), x[0, 1], "mean", include_self=False)
        return [
            attend(x, repeated, repeated, mask),
            attend(x, x, x, mask.float().log(), scale=0.2),
            attend(x, x, x, is_causal=True),
            mean,
        ]

    module, x = module_of(torch, forward), ramp(torch, 1, 4, 3, 8)
    expect_same(wo.from_torch(module, x), module, x)


def test_stacks_and_a_squeeze_of_a_longer_axis(torch):
    def forward(x):
        stacks = (torch.stack, torch.hstack, torch.vstack, torch.dstack)
        parts = (x[0, 0, 0], x[0, 0], x[0], x)
        return [*(stack([each > 0, -each]) for stack in stacks for each in parts), x.squeeze(1), x[:, :1].squeeze(-2)]

    module, x = module_of(torch, forward), ramp(torch, 2, 3, 4)
    expect_same(wo.from_torch(module, x), module, x)


@pytest.mark.parametrize(
    "forward",
    [
        lambda x: x * 2 if x.shape[1] > 1000 else x,
        lambda x: x * 2 if x.shape[1] % 2 else x,
        lambda x: x * int(x.shape[1]),
        lambda x: x * 2 if x.shape[1] == 1 else x,
        lambda x: x * 2 if x.shape[1] > 20 and x.shape[1] > 30 else x,
        lambda x: x * 2 if x.shape[1] > 20 and x.shape[1] % 2 == 0 else x,
        lambda x: x > 0 if x.shape[1] > 20 else x < 0,
        lambda x: x.argmax(1) if x.shape[1] > 20 else x.argmin(1),
        lambda x: (x if x.shape[1] > 20 else -x).argsort(),
        lambda x: (x * 2 if x.shape[1] > 20 else x).masked_fill(x < 0, -1e9),
    ],
    ids=["threshold", "parity", "number", "one", "nested", "window", "truths", "positions", "order", "masked"],
)
def test_a_size_that_the_exporter_fixes_is_refused(torch, forward):
    with pytest.raises(ValueError, match="Narrow sizes="):
        wo.from_torch(module_of(torch, forward), ramp(torch, 2, 4), sizes={"x": (2, wo.Size(1, 2000))})


def test_a_branch_on_two_sizes_is_refused(torch):
    module = module_of(torch, lambda x: x * 2 if x.shape[0] > 10 and x.shape[1] > 20 else x)
    with pytest.raises(ValueError, match=r"shape \(11, 21\)"):
        wo.from_torch(module, ramp(torch, 2, 4), sizes={"x": (wo.Size(1, 40), wo.Size(1, 40))})


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_an_example_of_zeros_hides_no_branch(torch, dtype):
    module = module_of(torch, lambda x: x * 2 if x.shape[1] > 20 else x)
    with pytest.raises(ValueError, match="Narrow sizes="):
        wo.from_torch(module, torch.zeros(4, 9, dtype=getattr(torch, dtype)), sizes={"x": (4, wo.Size(1, 40))})


@pytest.mark.parametrize("change", [lambda x: x % 2, lambda x: x.clamp(max=20)])
def test_integer_zeros_hide_no_branch_that_leaves_0_and_1_alone(torch, change):
    module = module_of(torch, lambda x: change(x) if x.shape[0] > 20 else x + 0)
    with pytest.raises(ValueError, match="Narrow sizes="):
        wo.from_torch(module, torch.zeros(9, dtype=torch.int64), sizes={"x": (wo.Size(1, 40),)})


def test_zeros_that_index_a_small_table_are_still_varied(torch):
    table = torch.tensor([0.0, 1.0])
    module = module_of(torch, lambda x: table[x] * (2 if x.shape[0] > 20 else 1))
    with pytest.raises(ValueError, match="Narrow sizes="):
        wo.from_torch(module, torch.zeros(19, dtype=torch.int64), sizes={"x": (wo.Size(1, 40),)})


def test_positions_among_equal_values_may_differ(torch):
    module = module_of(torch, lambda x: (x * 0).topk(3).indices)
    assert wo.from_torch(module, x := ramp(torch, 2, 50))(x).numpy().tolist() == [[0, 1, 2]] * 2


def test_quotients_are_rounded_as_in_pytorch(torch):
    def forward(x):
        tenths = (x % 26).float() / 10
        whole = [torch.div(x, by, rounding_mode=mode) for by in (50257, -7) for mode in ("trunc", "floor")]
        floats = [torch.div(tenths, by, rounding_mode=mode) for by in (0.1, -0.3) for mode in ("trunc", "floor")]
        return [*whole, x // 50257, x % 99 // 2.5, *floats, tenths // 0.1]

    module, x = module_of(torch, forward), torch.tensor([20102799, -40205599, 2**40 + 1, 10, 25, -14, 0])
    for actual, expected in zip(wo.from_torch(module, x)(x), module(x), strict=True):
        np.testing.assert_array_equal(actual.numpy(), expected.numpy(), strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_remainders_and_quotients_of_floats_are_exact(torch, dtype):
    def forward(x):
        return [x % 0.1, x % -x.flip(0), 5 % x, x % torch.inf, x // 3.3, torch.div(x, 0.1, rounding_mode="trunc")]

    module, x = module_of(torch, forward), torch.tensor([1, 3, 20, 33, 2000, 0.01], dtype=getattr(torch, dtype))
    for actual, expected in zip(wo.from_torch(module, x)(x), module(x), strict=True):
        np.testing.assert_array_equal(actual.numpy(), expected.numpy(), strict=True)


def test_positions_modulo_a_size(torch):
    module = module_of(torch, lambda x: [x[(torch.arange(x.shape[0]) + 1) % x.shape[0]]])
    expect_same(wo.from_torch(module, ramp(torch, 5), sizes={"x": (wo.Size(2, 40),)}), module, ramp(torch, 9))


def test_nan_in_signs_and_extremes(torch):
    def forward(x):
        other = x.flip(0)
        return [x.sign(), x.fmax(other), x.fmin(other), x.hypot(other), x.argsort(stable=True, descending=True)]

    module = module_of(torch, forward)
    expect_same(wo.from_torch(module, ramp(torch, 5)), module, torch.tensor([torch.nan, -2, torch.nan, -2, 3]))


def test_sizes_that_are_rounded_up_export_without_a_plan_each(torch, tmp_path):
    def forward(x):
        return [x + -(-x.shape[1] // 4), torch.nn.functional.pad(x, (0, -x.shape[1] % 4))]

    module, sizes = module_of(torch, forward), {"x": (2, wo.Size(2, 500))}
    function = wo.from_torch(module, ramp(torch, 2, 9), sizes=sizes)
    for length in (2, 8, 13):
        expect_same(function, module, ramp(torch, 2, length))
    wo.export(function, ramp(torch, 2, 9), path=tmp_path, sizes=sizes, demo=False)
    assert (tmp_path / "plan.json").stat().st_size < 20_000


def test_an_operator_that_the_exporter_lacks_is_named(torch):
    with pytest.raises(ValueError, match=r"cannot translate aten\.cummax"):
        wo.from_torch(module_of(torch, lambda x: x.cummax(0).values), ramp(torch, 5))


def test_branches_that_agree_are_accepted(torch):
    module = module_of(torch, lambda x: [x + x if x.shape[1] > 1 else x * 2])
    expect_same(wo.from_torch(module, ramp(torch, 2, 4), sizes={"x": (2, wo.Size(1, 9))}), module, ramp(torch, 2, 1))


def test_a_wrong_result_is_refused_but_a_random_one_is_not(torch):
    module, x = module_of(torch, lambda x: x + torch.onnx.is_in_onnx_export()), ramp(torch, 2, 3)
    with pytest.raises(ValueError, match="on the example, output 0 has"):
        wo.from_torch(module, x)
    assert wo.from_torch(module, x, check=False)(x)[0, 0].item() == 1
    state = torch.get_rng_state()
    assert wo.from_torch(module_of(torch, torch.rand_like), x)(x).shape == (2, 3)
    assert torch.equal(state, torch.get_rng_state())


def test_a_drawn_integer_is_never_refused(torch):
    module = module_of(torch, lambda x: (x + 9 * torch.rand_like(x)).argmax())
    for seed in range(6):
        with torch.random.fork_rng([]):
            torch.manual_seed(seed)
            assert wo.from_torch(module, x := ramp(torch, 2))(x).item() in (0, 1)


def test_a_complex_result_is_refused(torch):
    with pytest.raises(TypeError, match="view_as_real"):
        wo.from_torch(module_of(torch, torch.fft.rfft), ramp(torch, 8))
