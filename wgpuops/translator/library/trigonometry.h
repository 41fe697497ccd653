// Trigonometry to within a few ulp. WGSL's sine and cosine promise only an absolute error of 2^-11, between -pi and pi.

// The cosine and sine of an angle within pi / 4 of zero, turned on by some quarter turns.
float2 turned(float angle, uint quarters) {
    float a2 = angle * angle;
    float cosine = 1.0f - a2 * (0.5f - a2 * (1.0f / 24 - a2 * (1.0f / 720 - a2 * (1.0f / 40320))));
    float sine = angle * (1.0f - a2 * (1.0f / 6 - a2 * (1.0f / 120 - a2 * (1.0f / 5040 - a2 * (1.0f / 362880)))));
    float2 point = select(float2(cosine, sine), float2(-sine, cosine), bool2((quarters & 1u) != 0u));
    return select(point, -point, bool2((quarters & 2u) != 0u));
}
// Divides by 2 pi in integers, which no driver may rearrange, keeping 64 bits of the fraction of a turn.
float2 cosine_and_sine(float x) {
    if (!is_finite(x)) return float2(NAN);
    if (abs(x) < M_PI_4_F) return turned(x, 0u);
    uint digits = (as_type<uint>(x) & 0x7fffffu) | 0x800000u;
    uint start = ((as_type<uint>(x) >> 23) & 0xffu) - 118u;
    uint4 words = uint4(0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u);
    uint4 later = uint4(0x7d4d3770u, 0x36d8a566u, 0x4f10e410u, 0x7f9458eau);
    for (uint skipped = 32u; skipped <= start; skipped += 32u) {
        words = uint4(words.yzw, later.x);
        later = later.yzwx;
    }
    uint3 window = (words.xyz << (start & 31u)) | ((words.yzw >> 1) >> (31u - (start & 31u)));
    uint carried = mul_hi(digits, window.z);
    uint low = digits * window.y + carried;
    uint high = digits * window.x + mul_hi(digits, window.y) + uint(low < carried);
    uint quarters = (high + 0x20000000u) >> 30;
    float rest = float(int(high - (quarters << 30) + (low >> 31))) + float(int(low)) * 0x1p-32f;
    return turned(rest * (M_PI_F * 0x1p-31f), quarters) * float2(1.0f, quick_sign(x));
}
float2 cosine_and_sine_pi(float x) {
    if (!is_finite(x)) return float2(NAN);
    if (abs(x) >= 0x1p24f) return float2(1.0f, 0.0f);
    float quarters = rint(2.0f * x);
    return turned(M_PI_F * (x - 0.5f * quarters), uint(quarters - 4.0f * floor(0.25f * quarters)));
}
float slope(float2 point) { return point.y / point.x; }
// At a pole, the sign is that of the sine.
float slope_pi(float2 point) { return point.y / (point.x == 0.0f ? 0.0f : point.x); }
LANEWISE(cos, cosine_and_sine(LANE_OF(x)).x, F x)
LANEWISE(sin, cosine_and_sine(LANE_OF(x)).y, F x)
LANEWISE(tan, slope(cosine_and_sine(LANE_OF(x))), F x)
LANEWISE(cospi, cosine_and_sine_pi(LANE_OF(x)).x, F x)
LANEWISE(sinpi, cosine_and_sine_pi(LANE_OF(x)).y, F x)
LANEWISE(tanpi, slope_pi(cosine_and_sine_pi(LANE_OF(x))), F x)

// WGSL allows its inverse trigonometry an error of 4096 ulp. This halves the angle twice and sums a series.
FLOATS F atan2(F y, F x) {
    F large = max(abs(x), abs(y)), small = min(abs(x), abs(y));
    F scale = select(F(1), F(0.25f), large > 0x1p100f);
    F t = select(select(__hidden(small * scale) / __hidden(large * scale), F(1), large == small), F(0), large == 0.0f);
    t = t / (1.0f + sqrt(1.0f + t * t));
    t = t / (1.0f + sqrt(1.0f + t * t));
    F t2 = t * t;
    F angle = 4.0f * t * (1.0f - t2 * (1.0f / 3 - t2 * (0.2f - t2 * (1.0f / 7 - t2 * (1.0f / 9)))));
    angle = select(angle, M_PI_2_F - angle, abs(y) > abs(x));
    angle = select(angle, M_PI_F - angle, is_negative(x));
    return select(copysign(angle, y), F(NAN), is_nan(x) || is_nan(y));
}
FLOATS inline F atan(F x) { return atan2(x, F(1)); }
FLOATS F asin(F x) { return atan2(x, sqrt((1.0f - x) * (1.0f + x))); }
FLOATS F acos(F x) { return atan2(sqrt((1.0f - x) * (1.0f + x)), x); }
FLOATS inline F asinpi(F x) { return asin(x) * M_1_PI_F; }
FLOATS inline F acospi(F x) { return acos(x) * M_1_PI_F; }
FLOATS inline F atanpi(F x) { return atan(x) * M_1_PI_F; }
FLOATS inline F atan2pi(F y, F x) { return atan2(y, x) * M_1_PI_F; }
