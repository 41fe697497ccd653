// Maths functions, with C's meaning where WGSL's differs or is left to the driver.

FLOATS F floor(F x);
FLOATS F ceil(F x);
FLOATS F trunc(F x);
FLOATS [[wgsl("round")]] F rint(F x);
FLOATS F sqrt(F x);
FLOATS [[wgsl("inverseSqrt")]] F rsqrt(F x);
FLOATS F exp(F x);
FLOATS F exp2(F x);
FLOATS [[wgsl("log")]] F quick_log(F x);
FLOATS [[wgsl("log2")]] F quick_log2(F x);
FLOATS [[wgsl("sin")]] F quick_sin(F x);
FLOATS [[wgsl("cos")]] F quick_cos(F x);
FLOATS [[wgsl("tan")]] F quick_tan(F x);
FLOATS F cosh(F x) {
    F root = exp(0.5f * abs(x));
    return __hidden(0.5f * root) * root + 0.5f * exp(-abs(x));
}
FLOATS [[wgsl("sign")]] F quick_sign(F x);
FLOATS F sign(F x) { return select(select(quick_sign(x), x, x == 0.0f), F(0), is_nan(x)); }
FLOATS F step(F edge, F x);
FLOATS F degrees(F x);
FLOATS F radians(F x);
FLOATS F saturate(F x);
FLOATS F fma(F a, F b, F c);
FLOATS F mix(F a, F b, F share);
FLOATS [[wgsl("abs")]] F fabs(F x);
FLOATS [[wgsl("pow")]] F quick_powr(F x, F y);

FLOATS F copysign(F size, F sign) { return as_type<F>((BITS(size) & 0x7fffffffu) | (BITS(sign) & 0x80000000u)); }
// A NaN loses to a number.
FLOATS F fmax(F a, F b) { return select(select(max(a, b), a, is_nan(b)), b, is_nan(a)); }
FLOATS F fmin(F a, F b) { return select(select(min(a, b), a, is_nan(b)), b, is_nan(a)); }
FLOATS F fdim(F a, F b) { return select(select(F(0), a - b, a > b), F(NAN), is_nan(a) || is_nan(b)); }
// Halves go away from zero.
FLOATS F round(F x) {
    F whole = trunc(x);
    return select(whole, whole + quick_sign(x), abs(x - whole) >= 0.5f);
}
HALVES inline H fract(H x) { return half_fraction(x); }
FLOATS inline F fract(F x) { return fraction(x); }
FLOATS F fraction(F x) { return select(select(min(x - floor(x), 0x1.fffffep-1f), F(0), is_infinite(x)), x, is_nan(x)); }
HALVES H half_fraction(H x) {
    H rounded = fraction(x);
    return select(rounded, H(0x1.ffcp-1h), rounded == 1.0h);
}
FLOATS F smoothstep(F low, F high, F x) {
    F t = saturate((x - low) / (high - low));
    return t * t * (3.0f - 2.0f * t);
}

// Exact, by long division.
float exact_remainder(float x, float y) {
    float rest = abs(x), divisor = abs(y);
    if (!is_finite(x) || is_nan(y) || divisor < FLT_MIN) return NAN;
    while (rest >= divisor) {
        uint scaled = (as_type<uint>(rest) & 0x7f800000u) | (as_type<uint>(divisor) & 0x7fffffu);
        rest -= as_type<float>(select(scaled, scaled - 0x800000u, scaled > as_type<uint>(rest)));
    }
    return copysign(rest, x);
}
LANEWISE(fmod, exact_remainder(LANE_OF(x), LANE_OF(y)), F x, F y)
// To the nearest multiple; a tie goes to the even one.
FLOATS F remainder(F x, F y) {
    F divisor = abs(y);
    F rest = select(fmod(abs(x), 2.0f * divisor), abs(x), divisor >= 0x1p127f);
    BOOL(F) odd = rest > divisor;
    rest = select(rest, rest - divisor, odd);
    rest = select(rest, rest - divisor, rest > 0.5f * divisor || (odd && rest == 0.5f * divisor));
    return select(select(rest, -rest, is_negative(x)), F(NAN), is_infinite(x));
}
// The remainder, and the last seven bits of the quotient with its sign.
template <class F, class E> F remquo_into(F x, F y, E &quotient) {
    F rest = remainder(x, y), part = select(fmod(abs(x), 128.0f * abs(y)), abs(x), abs(y) > 0x1p120f);
    F count = rint(part / abs(y) - select(rest, -rest, is_negative(x)) / abs(y));
    INT(F) bits = INT(F)(select(count, F(0), !is_finite(count))) & 127;
    quotient = select(bits, -bits, is_negative(x) != is_negative(y));
    return rest;
}

// log((1 + s) / (1 - s)) for small s. Near 1, WGSL's logarithms have only an absolute error bound.
FLOATS F log_of_ratio(F s) {
    F s2 = s * s;
    return 2.0f * s * (1.0f + s2 * (1.0f / 3 + s2 * (0.2f + s2 * (1.0f / 7 + s2 * (1.0f / 9 + s2 * (1.0f / 11))))));
}
FLOATS F log(F x) { return select(quick_log(x), log_of_ratio((x - 1.0f) / (x + 1.0f)), x > 0.6f && x < 1.6f); }
FLOATS F log2(F x) { return select(quick_log2(x), log(x) * M_LOG2E_F, x > 0.6f && x < 1.6f); }
FLOATS inline F raised(F x, F y) { return exp2(y * log2(x)); }
FLOATS F powr(F x, F y) {
    BOOL(F) is_open = ((x == 0.0f || is_infinite(x)) && y == 0.0f) || (x == 1.0f && is_infinite(y));
    return select(raised(abs(x), y), F(NAN), is_open || x < 0.0f || is_nan(x) || is_nan(y));
}
FLOATS F pow(F x, F y) {
    BOOL(F) whole = trunc(y) == y;
    F size = select(select(raised(abs(x), y), F(1), abs(x) == 1.0f), select(F(0), F(INFINITY), y < 0.0f), x == 0.0f);
    // Kernels truncate pow(10, 2) to an integer, so it must not be 99.99999.
    size = select(size, rint(size), whole && y > 0.0f && trunc(x) == x);
    F signed_size = select(size, copysign(size, x), whole && trunc(y * 0.5f) != y * 0.5f);
    F result = select(signed_size, F(NAN), (x < 0.0f && !whole && is_finite(x)) || is_nan(x) || is_nan(y));
    return select(result, F(1), (y == 0.0f && !is_nan(y)) || (x == 1.0f && !is_nan(x)));
}
template <class F, class E> F rootn(F x, E n) {
    F size = pow(abs(x), 1.0f / F(n));
    return select(select(size, F(NAN), x < 0.0f || INT(F)(n) == 0), copysign(size, x), (INT(F)(n) & 1) != 0);
}
FLOATS inline F exp10(F x) { return exp2(x * 3.321928094887362f); }
FLOATS inline F log10(F x) { return log2(x) * 0.3010299956639812f; }
FLOATS inline F quick_log10(F x) { return quick_log2(x) * 0.3010299956639812f; }
FLOATS F maxmag(F a, F b) { return select(select(fmax(a, b), a, abs(a) > abs(b)), b, abs(b) > abs(a)); }
FLOATS F minmag(F a, F b) { return select(select(fmin(a, b), a, abs(a) < abs(b)), b, abs(b) < abs(a)); }
HALVES H nextafter(H x, H y) {
    typedef __like<ushort, H> Bits;
    UINT(H) bits = UINT(H)(as_type<Bits>(x)), least = select(UINT(H)(1u), UINT(H)(0x8001u), is_negative(y));
    UINT(H) next = select(select(bits - 1u, bits + 1u, (y > x) == (x > 0.0h)), least, x == 0.0h);
    return select(select(as_type<H>(Bits(next)), y, x == y), H(NAN), is_nan(x) || is_nan(y));
}
FLOATS F nextafter(F x, F y) {
    UINT(F) next = select(BITS(x) - 1u, BITS(x) + 1u, (y > x) == (x > 0.0f));
    F result = as_type<F>(select(next, (BITS(y) & 0x80000000u) | 1u, x == 0.0f));
    return select(select(result, y, x == y), F(NAN), is_nan(x) || is_nan(y));
}
FLOATS INT(F) ilogb(F x) {
    INT(F) exponent = INT(F)((BITS(x) >> 23) & 0xffu) - 127;
    return select(select(exponent, INT(F)(INT_MIN), x == 0.0f), INT(F)(INT_MAX), !is_finite(x));
}
FLOATS F logb(F x) { return select(select(F(ilogb(x)), F(-INFINITY), x == 0.0f), abs(x), !is_finite(x)); }
FLOATS F cbrt(F x) { return select(copysign(raised(abs(x), 1.0f / 3.0f), x), x, x == 0.0f); }
FLOATS F hypot(F a, F b) {
    F large = max(abs(a), abs(b));
    F scale = select(F(1), F(0.25f), large > 0x1p100f);
    F ratio = __hidden(min(abs(a), abs(b)) * scale) / __hidden(large * scale);
    F size = select(select(large * sqrt(1.0f + ratio * ratio), F(0), large == 0.0f), F(NAN), is_nan(a) || is_nan(b));
    return select(size, F(INFINITY), is_infinite(a) || is_infinite(b));
}
// In three steps, as no one float holds every power of two that may be needed.
template <class F, class E> F ldexp(F x, E exponent) {
    INT(F) rest = clamp(INT(F)(exponent), -300, 300);
    INT(F) third = rest / 3;
    F scale = as_type<F>((third + 127) << 23);
    return __hidden(__hidden(x * scale) * scale) * as_type<F>((rest - 2 * third + 127) << 23);
}
template <class F, class E> F frexp_into(F x, E &exponent) {
    BOOL(F) plain = x == 0.0f || !is_finite(x);
    exponent = select(INT(F)((BITS(x) >> 23) & 0xffu) - 126, INT(F)(0), plain);
    return select(as_type<F>((BITS(x) & 0x807fffffu) | 0x3f000000u), x, plain);
}
template <class F, class W> F modf_into(F x, W &whole) {
    whole = W(trunc(x));
    return copysign(select(x - trunc(x), F(0), is_infinite(x)), x);
}

// Near zero the direct forms lose their digits, so these use series there.
FLOATS F expm1(F x) {
    F series = 1.0f / 24 + x * (1.0f / 120 + x * (1.0f / 720 + x * (1.0f / 5040)));
    return select(exp(x) - 1.0f, x + x * x * (0.5f + x * (1.0f / 6 + x * series)), abs(x) < 0.35f);
}
FLOATS F log1p(F x) { return select(quick_log(1.0f + x), log_of_ratio(x / (2.0f + x)), abs(x) < 0.4f); }
FLOATS F sinh(F x) {
    F grown = expm1(abs(x));
    F root = exp(0.5f * abs(x));
    return copysign(select(0.5f * (grown + grown / (grown + 1.0f)), __hidden(0.5f * root) * root, abs(x) > 20.0f), x);
}
// Metal's own gives NaN above 44.
FLOATS F tanh(F x) {
    F grown = expm1(2.0f * min(abs(x), 15.0f));
    return select(copysign(grown / (grown + 2.0f), x), x, is_nan(x));
}
FLOATS F asinh(F x) {
    F size = abs(x);
    F near = log1p(size + x * x / (1.0f + sqrt(1.0f + x * x)));
    return copysign(select(near, quick_log(size) + M_LN2_F, size > 1e4f), x);
}
FLOATS F acosh(F x) {
    F near = log1p(x - 1.0f + sqrt((x - 1.0f) * (x + 1.0f)));
    return select(select(near, quick_log(x) + M_LN2_F, x > 1e4f), F(NAN), x < 1.0f);
}
FLOATS F atanh(F x) {
    return select(copysign(0.5f * log1p(2.0f * abs(x) / (1.0f - abs(x))), x), F(NAN), abs(x) > 1.0f);
}

// erfc(x) = t exp(p(t) - x^2) with t = 2 / (2 + x), where p is a least-squares fit.
FLOATS F erfc(F x) {
    F t = 2.0f / (2.0f + min(abs(x), 11.0f));
    F u = 2.0f * t - 1.0f;
    F p = -5.10640988e-05f + u * (0.00049768737f + u * -0.000127486332f);
    p = -0.00986366048f + u * (0.00881301054f + u * (0.00171103995f + u * (-0.00227659851f + u * p)));
    p = -0.671794079f + u * (0.672643207f + u * (0.0473427356f + u * (-0.0468947695f + u * p)));
    F tail = t * exp(p - x * x);
    return select(select(tail, 2.0f - tail, x < 0.0f), x, is_nan(x));
}
FLOATS F erf(F x) {
    F x2 = x * x;
    F series = 1.0f - x2 * (1.0f / 3 - x2 * (0.1f - x2 * (1.0f / 42 - x2 * (1.0f / 216 - x2 * (1.0f / 1320)))));
    return select(copysign(1.0f - erfc(abs(x)), x), M_2_SQRTPI_F * x * series, abs(x) < 0.5f);
}

// Stirling's series at x + 6, brought back by the recurrence; the reflection formula covers x below 1/2.
FLOATS F stirling_tail(F z) { return (1.0f / 12 - (1.0f / 360 - 1.0f / (1260.0f * z * z)) / (z * z)) / z; }
FLOATS F six_factors(F x) { return x * (x + 1.0f) * (x + 2.0f) * (x + 3.0f) * (x + 4.0f) * (x + 5.0f); }
FLOATS F lgamma(F x) {
    F from = select(x, 1.0f - x, x < 0.5f);
    F z = select(from, from + 6.0f, from < 6.0f);
    F value = (z - 0.5f) * log(z) - z + 0.918938533f + stirling_tail(z);
    value = select(value, value - log(six_factors(from)), from < 6.0f);
    value = select(select(value, log(M_PI_F / abs(sinpi(x))) - value, x < 0.5f), F(0), x == 1.0f || x == 2.0f);
    return select(value, F(INFINITY), is_infinite(x) || (x <= 0.0f && trunc(x) == x));
}
FLOATS F tgamma(F x) {
    F from = min(select(x, 1.0f - x, x < 0.5f), 36.0f);
    F z = select(from, from + 6.0f, from < 6.0f);
    F root = raised(z, 0.5f * z - 0.25f);
    F value = root * exp(stirling_tail(z) - z) * 2.506628275f * root;
    value = select(value, value / six_factors(from), from < 6.0f);
    value = select(select(value, M_PI_F / (sinpi(x) * value), x < 0.5f), copysign(F(INFINITY), x), x == 0.0f);
    return select(value, F(NAN), is_nan(x) || (x < 0.0f && trunc(x) == x));
}

// Squares would overflow or vanish, so a vector far from 1 is scaled by a power of two first.
FLOATS float length_scale(F x) {
    float squares = dot(x, x);
    return squares > 0x1p120f ? 0x1p-70f : squares < 0x1p-100f ? 0x1p80f : 1.0f;
}
FLOATS float exact_length(F x) {
    float scale = length_scale(x);
    F scaled = __hidden(x * scale);
    return sqrt(dot(scaled, scaled)) / scale;
}
