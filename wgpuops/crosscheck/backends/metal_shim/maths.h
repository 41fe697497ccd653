// Metal's maths, integer, relational and geometric functions. Half is computed as float and rounded once.
#pragma once
#include "types.h"

#define METAL_FUNC inline
#define INFINITY __builtin_inff()
#define HUGE_VALF INFINITY
#define HUGE_VALH half(INFINITY)
#define NAN __builtin_nanf("")
#define MAXFLOAT __FLT_MAX__
#define FLT_MAX __FLT_MAX__
#define FLT_MIN __FLT_MIN__
#define FLT_EPSILON __FLT_EPSILON__
#define MAXHALF __FLT16_MAX__
#define HALF_MAX __FLT16_MAX__
#define HALF_MIN __FLT16_MIN__
#define HALF_EPSILON __FLT16_EPSILON__
#define CHAR_MAX 127
#define CHAR_MIN (-128)
#define UCHAR_MAX 255
#define SHRT_MAX 32767
#define SHRT_MIN (-32768)
#define USHRT_MAX 65535
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 4294967295u
#define SHIM_CONSTANT(name, value) constexpr float name##_F = value; constexpr half name##_H = value;
SHIM_CONSTANT(M_E, 2.718281828459045) SHIM_CONSTANT(M_LOG2E, 1.4426950408889634)
SHIM_CONSTANT(M_LOG10E, 0.4342944819032518) SHIM_CONSTANT(M_LN2, 0.6931471805599453)
SHIM_CONSTANT(M_LN10, 2.302585092994046) SHIM_CONSTANT(M_PI, 3.141592653589793)
SHIM_CONSTANT(M_PI_2, 1.5707963267948966) SHIM_CONSTANT(M_PI_4, 0.7853981633974483)
SHIM_CONSTANT(M_1_PI, 0.3183098861837907) SHIM_CONSTANT(M_2_PI, 0.6366197723675814)
SHIM_CONSTANT(M_2_SQRTPI, 1.1283791670955126) SHIM_CONSTANT(M_SQRT2, 1.4142135623730951)
SHIM_CONSTANT(M_SQRT1_2, 0.7071067811865476)

namespace metal {
namespace shim {

// The type that a function's operands share: the vector among them, or else their usual arithmetic type.
template <class A, class... Rest> constexpr auto common_value() {
    if constexpr (lanes<A> > 1) {
        return vec<element_t<A>, lanes<A>>{};
    } else if constexpr (sizeof...(Rest) == 0) {
        return A{};
    } else {
        using B = decltype(common_value<Rest...>());
        if constexpr (lanes<B> > 1 || is_same_v<A, B>) return B{}; else return A{} + B{};
    }
}
template <class... A> using common = decltype(common_value<A...>());
template <class V> using floating = conditional_t<is_floating_point_v<element_t<V>>, V, widen<float, lanes<V>>>;
template <class V> using mask = widen<bool, lanes<V>>;

template <class Result, class Operand, class F, class... A> constexpr Result each(F function, const A&... operands) {
    return generate<Result>([&](int i) { return function(element_t<Operand>(lane(operands, i))...); });
}

template <class T> constexpr int bits = 8 * sizeof(T);
template <class T> constexpr ulong unsigned_bits(T x) { return ulong(x) & (~0ul >> (64 - bits<T>)); }
template <class T> constexpr T highest = T(~0ul >> (64 - bits<T> + is_signed_v<T>));
template <class T> constexpr T lowest = T(~highest<T>);
template <class T> constexpr T saturated(__int128 x) { return x < lowest<T> ? lowest<T> : x > highest<T> ? highest<T> : T(x); }
template <class T> constexpr T least(T x, T y) { return y < x || x != x ? y : x; }
template <class T> constexpr T most(T x, T y) { return x < y || x != x ? y : x; }

}  // namespace shim

#define SHIM_FUNCTION(name, Result, Operand, parameters, ...)                            \
    template <shim::Numeric... A> constexpr auto name(A... operands) {                   \
        using V = Operand;                                                               \
        using T [[maybe_unused]] = shim::element_t<V>;                                   \
        return shim::each<Result, V>([] parameters { return __VA_ARGS__; }, operands...); \
    }
#define SHIM_FLOAT(name, ...) SHIM_FUNCTION(name, V, shim::floating<shim::common<A...>>, __VA_ARGS__)
#define SHIM_ANY(name, ...) SHIM_FUNCTION(name, V, shim::common<A...>, __VA_ARGS__)
#define SHIM_TEST(name, ...) SHIM_FUNCTION(name, shim::mask<V>, shim::common<A...>, __VA_ARGS__)
#define SHIM_LIBM1(name) SHIM_FLOAT(name, (float x), __builtin_##name##f(x))
#define SHIM_LIBM2(name) SHIM_FLOAT(name, (float x, float y), __builtin_##name##f(x, y))

SHIM_LIBM1(acos) SHIM_LIBM1(acosh) SHIM_LIBM1(asin) SHIM_LIBM1(asinh) SHIM_LIBM1(atan) SHIM_LIBM1(atanh)
SHIM_LIBM1(ceil) SHIM_LIBM1(cos) SHIM_LIBM1(cosh) SHIM_LIBM1(exp) SHIM_LIBM1(exp2) SHIM_LIBM1(fabs) SHIM_LIBM1(floor)
SHIM_LIBM1(log) SHIM_LIBM1(log2) SHIM_LIBM1(log10) SHIM_LIBM1(rint) SHIM_LIBM1(round) SHIM_LIBM1(sin) SHIM_LIBM1(sinh)
SHIM_LIBM1(sqrt) SHIM_LIBM1(tan) SHIM_LIBM1(tanh) SHIM_LIBM1(trunc)
SHIM_LIBM2(atan2) SHIM_LIBM2(copysign) SHIM_LIBM2(fdim) SHIM_LIBM2(fmax) SHIM_LIBM2(fmin) SHIM_LIBM2(fmod) SHIM_LIBM2(pow)
SHIM_FLOAT(powr, (float x, float y), x < 0 ? NAN : __builtin_powf(x, y))
SHIM_FLOAT(exp10, (float x), __builtin_powf(10, x))
SHIM_FLOAT(rsqrt, (float x), 1 / __builtin_sqrt(x))
SHIM_FLOAT(sinpi, (float x), __builtin_sin(3.141592653589793 * x))
SHIM_FLOAT(cospi, (float x), __builtin_cos(3.141592653589793 * x))
SHIM_FLOAT(tanpi, (float x), __builtin_tan(3.141592653589793 * x))
SHIM_FLOAT(divide, (float x, float y), x / y)
SHIM_FLOAT(fma, (float x, float y, float z), __builtin_fmaf(x, y, z))
SHIM_FLOAT(fract, (float x), shim::least(x - __builtin_floorf(x), sizeof(T) == 2 ? 0x1.ffcp-1f : 0x1.fffffep-1f))
SHIM_FLOAT(ldexp, (float x, int exponent), __builtin_ldexpf(x, exponent))
SHIM_FLOAT(mix, (T x, T y, T a), x + (y - x) * a)
SHIM_FLOAT(step, (T edge, T x), x < edge ? 0 : 1)
SHIM_FLOAT(sign, (T x), x > 0 ? T(1) : x < 0 ? T(-1) : x == x ? x : T(0))
SHIM_FLOAT(saturate, (T x), shim::least(shim::most(x, T(0)), T(1)))
SHIM_ANY(min, (T x, T y), shim::least(x, y))
SHIM_ANY(max, (T x, T y), shim::most(x, y))
SHIM_ANY(min3, (T x, T y, T z), shim::least(shim::least(x, y), z))
SHIM_ANY(max3, (T x, T y, T z), shim::most(shim::most(x, y), z))
SHIM_ANY(median3, (T x, T y, T z), shim::most(shim::least(x, y), shim::least(shim::most(x, y), z)))
SHIM_FLOAT(fmin3, (T x, T y, T z), min3(x, y, z))
SHIM_FLOAT(fmax3, (T x, T y, T z), max3(x, y, z))
SHIM_ANY(clamp, (T x, T low, T high), shim::least(shim::most(x, low), high))
SHIM_ANY(abs, (T x), x <= 0 ? T(0 - x) : x)
SHIM_ANY(absdiff, (T x, T y), x > y ? x - y : y - x)
SHIM_ANY(addsat, (T x, T y), shim::saturated<T>(__int128(x) + y))
SHIM_ANY(subsat, (T x, T y), shim::saturated<T>(__int128(x) - y))
SHIM_ANY(hadd, (T x, T y), (__int128(x) + y) >> 1)
SHIM_ANY(rhadd, (T x, T y), (__int128(x) + y + 1) >> 1)
SHIM_ANY(mulhi, (T x, T y), __int128(x) * y >> shim::bits<T>)
SHIM_ANY(madhi, (T x, T y, T z), mulhi(x, y) + z)
SHIM_ANY(mul24, (T x, T y), x * y)
SHIM_ANY(mad24, (T x, T y, T z), x * y + z)
SHIM_ANY(popcount, (T x), __builtin_popcountl(shim::unsigned_bits(x)))
SHIM_ANY(clz, (T x), x ? __builtin_clzl(shim::unsigned_bits(x)) - 64 + shim::bits<T> : shim::bits<T>)
SHIM_ANY(ctz, (T x), x ? __builtin_ctzl(x) : shim::bits<T>)
SHIM_ANY(reverse_bits, (T x), __builtin_bitreverse64(x) >> (64 - shim::bits<T>))
SHIM_ANY(rotate, (T x, T by), shim::unsigned_bits(x) << (by & (shim::bits<T> - 1)) | shim::unsigned_bits(x) >> (-by & (shim::bits<T> - 1)))
SHIM_TEST(isnan, (float x), x != x)
SHIM_TEST(isinf, (float x), __builtin_isinf(x))
SHIM_TEST(isfinite, (float x), __builtin_isfinite(x))
SHIM_TEST(isnormal, (T x), __builtin_isfinite(float(x)) && fabs(x) >= (sizeof(T) == 2 ? HALF_MIN : FLT_MIN))
SHIM_TEST(signbit, (float x), __builtin_signbit(x))

template <class V> constexpr V extract_bits(V x, uint offset, uint count) {
    constexpr uint width = shim::bits<shim::element_t<V>>;
    return count ? V(V(x << (width - offset - count)) >> (width - count)) : V(0);
}
template <class V> constexpr V insert_bits(V base, V insert, uint offset, uint count) {
    V field = V(((1ul << count) - 1) << offset);
    return (base & ~field) | (insert << offset & field);
}
template <class A, class B, class X> constexpr auto smoothstep(A low, B high, X x) {
    auto t = saturate((x - low) / (high - low));
    return t * t * (3 - 2 * t);
}
template <class V> constexpr V sincos(V x, V& cosine) { cosine = cos(x); return sin(x); }
template <class V> constexpr V modf(V x, V& whole) { whole = trunc(x); return x - whole; }

template <shim::Numeric A, shim::Numeric B, shim::Numeric C> constexpr auto select(A otherwise, B chosen, C condition) {
    using V = shim::widen<shim::element_t<shim::common<A, B>>, shim::lanes<shim::common<A, B, C>>>;
    return shim::generate<V>([&](int i) { return shim::lane(condition, i) ? shim::lane(V(chosen), i) : shim::lane(V(otherwise), i); });
}
template <shim::Numeric V> constexpr bool any(V x) {
    for (int i = 0; i < shim::lanes<V>; i++) if (shim::lane(x, i)) return true;
    return false;
}
template <shim::Numeric V> constexpr bool all(V x) { return !any(!x); }

template <shim::Numeric A, shim::Numeric B> constexpr auto dot(A a, B b) {
    using V = shim::common<A, B>;
    V products = V(a) * V(b);
    auto sum = shim::lane(products, 0);
    for (int i = 1; i < shim::lanes<V>; i++) sum += shim::lane(products, i);
    return sum;
}
template <shim::Numeric V> constexpr auto length_squared(V x) { return dot(x, x); }
template <shim::Numeric V> constexpr auto length(V x) { return sqrt(dot(x, x)); }
template <shim::Numeric V> constexpr auto distance_squared(V a, V b) { return length_squared(a - b); }
template <shim::Numeric V> constexpr auto distance(V a, V b) { return length(a - b); }
template <shim::Numeric V> constexpr auto normalize(V x) { return x / length(x); }
template <shim::Numeric V> constexpr auto reflect(V x, V normal) { return x - 2 * dot(normal, x) * normal; }
template <class T, bool P, bool Q> constexpr vec<T, 3> cross(vec<T, 3, P> a, vec<T, 3, Q> b) {
    return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}
template <class T, int C, int R> constexpr matrix<T, R, C> transpose(const matrix<T, C, R>& m) {
    matrix<T, R, C> flipped{};
    for (int c = 0; c < C; c++) for (int r = 0; r < R; r++) flipped[r][c] = m[c][r];
    return flipped;
}

template <class T> struct numeric_limits {
    static constexpr T max() { if constexpr (is_integral_v<T>) return shim::highest<T>; else return sizeof(T) == 2 ? HALF_MAX : FLT_MAX; }
    static constexpr T min() { if constexpr (is_integral_v<T>) return shim::lowest<T>; else return sizeof(T) == 2 ? HALF_MIN : FLT_MIN; }
    static constexpr T lowest() { return is_integral_v<T> ? min() : -max(); }
    static constexpr T epsilon() { return sizeof(T) == 2 ? HALF_EPSILON : FLT_EPSILON; }
    static constexpr T infinity() { return INFINITY; }
    static constexpr T quiet_NaN() { return NAN; }
};

namespace fast = ::metal;
namespace precise = ::metal;

}  // namespace metal
