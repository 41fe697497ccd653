fn logistic(x: f32) -> f32 {
    let small = exp(-min(abs(x), 120.0));
    return keep_nan(x, select(1.0, small, has_sign(x)) / (1.0 + small));
}

fn hard_logistic(x: f32) -> f32 { return keep_nan(x, clamp(x + 3.0, 0.0, 6.0) * {{ 1 / 6 }}); }

fn soft_plus(x: f32, beta: f32, threshold: f32) -> f32 {
    let z = x * beta;
    let curve = (max(z, 0.0) + logarithm_of_one_plus(exp(-min(abs(z), 120.0)))) / beta;
    return keep_nan(z, select(curve, x, z > threshold));
}

fn gelu_by_erf(x: f32) -> f32 { return x * (0.5 * error_complement(-0.70710678119 * x)); }

// (1 + tanh(u)) / 2 is logistic(2u), which neither overflows nor cancels.
fn gelu_by_tanh(x: f32) -> f32 { return x * logistic(1.59576912161 * x * (1.0 + 0.044715 * x * x)); }

// A softmax has no value if its exponentials add up to zero, or if one was of NaN: some drivers' exp makes that infinite.
fn nan_unless_softmax_exists(result: f32, sum: f32) -> f32 { return select(not_a_number(), result, is_finite(sum) && is_nonzero(sum)); }
