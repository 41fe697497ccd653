{# The tables are least-squares fits at Chebyshev nodes; each has a relative error under 3e-7. #}
{% from "math/polynomial.wgsl" import polynomial %}
// erfc(x) * exp(x^2) / t is smooth in t = 1 / (1 + 0.4 x).
fn error_complement(x: f32) -> f32 {
    let size = min(abs(x), 10.2);
    let t = 1.0 / (1.0 + 0.4 * size);
    let fit = {{ polynomial("t", [0.22564043, 0.2263335, 0.20269597, 0.19013767, 0.08760438, 0.07633667, 0.09435905, -0.14542714, 0.042319547]) }};
    let tail = t * fit * exp(-size * size);
    return keep_nan(x, select(tail, 2.0 - tail, has_sign(x)));
}

fn error_function(x: f32) -> f32 {
    let x2 = x * x;
    let series = 1.1283791671 * x * ({{ polynomial("x2", [1, -1 / 3, 1 / 10, -1 / 42, 1 / 216, -1 / 1320]) }});
    return select(times_sign_of(1.0 - error_complement(abs(x)), x), series, magnitude_bits(x) < 0x3f000000u);
}

// erfinv(x) / x is smooth in w = -log(1 - x^2), and in its root once w is large.
fn inverse_error_function(x: f32) -> f32 {
    let w = -logarithm((1.0 - x) * (1.0 + x));
    let u = w - 2.0;
    let v = sqrt(w) - 3.0;
    let centre = {{ polynomial("u", [1.377215, 0.24976833, -1.9671074e-3, -1.6928142e-3, 2.1462316e-4, 8.04646e-6, -4.3396944e-6, 1.9072688e-7]) }};
    let tail = {{ polynomial("v", [2.8329768, 1.0016695, 9.447272e-3, -7.568259e-3, 5.6799348e-3, -3.8313507e-3, 1.495729e-3, 2.3263022e-4, -3.1763854e-4]) }};
    return within_unit_interval(x, abs(x) * select(tail, centre, w < 4.0));
}
