// Metal's maths, integer, relational and geometric functions. Half is computed as float and rounded once.
#pragma once
#include "vectors.h"

namespace metal {
namespace shim {

// The type that a function's operands share: the vector among them, or else their usual arithmetic type.
template <class A, class... Rest> constexpr auto common_value() {
    if constexpr (Vector<A>) {
        return vec<element_t<A>, lanes<A>>{};
    } else if constexpr (sizeof...(Rest) == 0) {
        return A{};
    } else {
        using B = decltype(common_value<Rest...>());
        if constexpr (Vector<B> || is_same_v<A, B>) return B{}; else return A{} + B{};
    }
}
template <class... A> using common = decltype(common_value<A...>());
template <class T> constexpr bool has_maths = __is_floating_point(T);
template <class V> using floating = conditional_t<has_maths<element_t<V>>, V, widen<float, lanes<V>>>;
template <class V> using mask = widen<bool, lanes<V>>;
template <class V> using exponents = widen<int, lanes<V>>;
template <class V> using magnitudes = widen<make_unsigned_t<element_t<V>>, lanes<V>>;

template <class Result, class Operand, class F, class... A> constexpr Result each(F function, const A&... operands) {
    return generate<Result>([&](int i) { return function(element_t<Operand>(lane(operands, i))...); });
}

template <class T> constexpr ulong unsigned_bits(T x) { return ulong(x) & (~0ul >> (64 - bits<T>)); }
template <class T> constexpr T saturated(__int128 x) {
    return x < numeric_limits<T>::min() ? numeric_limits<T>::min() : x > numeric_limits<T>::max() ? numeric_limits<T>::max() : T(x);
}
template <class T> constexpr T saturated_product(T x, T y, T z) {
    __int128 product;
    return __builtin_mul_overflow(x, y, &product) || __builtin_add_overflow(product, z, &product) ? numeric_limits<T>::max() : saturated<T>(product);
}
template <class T> constexpr T least(T x, T y) { return y < x || x != x ? y : x; }
template <class T> constexpr T most(T x, T y) { return x < y || x != x ? y : x; }
template <class T> constexpr T neighbour(T x, T towards) {
    using Bits = make_signed_t<T>;
    if (x != x || towards != towards) return x + towards;
    if (x == towards) return towards;
    if (x == 0) return towards > 0 ? numeric_limits<T>::denorm_min() : -numeric_limits<T>::denorm_min();
    return as_type<T>(Bits(as_type<Bits>(x) + ((x < towards) == (x > 0) ? 1 : -1)));
}
// The argument is reduced exactly, so whole and half turns give exact zeros.
inline double sine_of_half_turns(double x) {
    double turn = __builtin_remainder(x, 2);
    if (turn == 0 || __builtin_fabs(turn) == 1) return __builtin_copysign(0, x);
    return __builtin_sin(3.141592653589793 * turn);
}
inline double cosine_of_half_turns(double x) { return sine_of_half_turns(0.5 - __builtin_fabs(__builtin_remainder(x, 2))); }
inline float power_of_positive(float x, float y) {
    bool is_undefined = x < 0 || x != x || y != y || (y == 0 && (x == 0 || __builtin_isinf(x))) || (x == 1 && __builtin_isinf(y));
    return is_undefined ? __builtin_nanf("") : __builtin_powf(__builtin_fabsf(x), y);
}

template <class F> constexpr int arity = 0;
template <class... P> constexpr int arity<void(P...)> = sizeof...(P);

}  // namespace shim

// Libraries add overloads of their own to each of the three namespaces.
#define SHIM_EVERY_MODE(name) namespace fast { using metal::name; } namespace precise { using metal::name; }
#define SHIM_FUNCTION(name, Result, Operand, parameters, ...)                            \
    namespace shim { template <class T> using name##_signature = void parameters; }      \
    template <shim::Numeric... A> requires(sizeof...(A) == shim::arity<shim::name##_signature<int>>) \
    constexpr auto name(A... operands) {                                                 \
        using V = Operand;                                                               \
        using T [[maybe_unused]] = shim::element_t<V>;                                   \
        return shim::each<Result, V>([] parameters { return __VA_ARGS__; }, operands...); \
    }                                                                                    \
    SHIM_EVERY_MODE(name)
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
SHIM_FLOAT(powr, (float x, float y), shim::power_of_positive(x, y))
SHIM_FLOAT(exp10, (float x), __builtin_powf(10, x))
SHIM_FLOAT(rsqrt, (float x), 1 / __builtin_sqrt(x))
SHIM_FLOAT(sinpi, (float x), shim::sine_of_half_turns(x))
SHIM_FLOAT(cospi, (float x), shim::cosine_of_half_turns(x))
SHIM_FLOAT(tanpi, (float x), shim::sine_of_half_turns(x) / shim::cosine_of_half_turns(x))
SHIM_FLOAT(divide, (float x, float y), x / y)
SHIM_FLOAT(fma, (float x, float y, float z), sizeof(T) == 2 ? __builtin_fma(x, y, z) : __builtin_fmaf(x, y, z))
SHIM_FLOAT(fract, (float x), x != x ? x : __builtin_isinf(x) ? __builtin_copysignf(0, x) : shim::least(x - __builtin_floorf(x), sizeof(T) == 2 ? 0x1.ffcp-1f : 0x1.fffffep-1f))
SHIM_FLOAT(ldexp, (float x, float exponent), __builtin_ldexpf(x, shim::least(shim::most(exponent, -999.f), 999.f)))
SHIM_FLOAT(nextafter, (T x, T towards), shim::neighbour(x, towards))
SHIM_FUNCTION(ilogb, shim::exponents<V>, shim::floating<shim::common<A...>>, (float x), x == 0 || x != x ? 1 << 31 : __builtin_ilogbf(x))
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
SHIM_FLOAT(fmedian3, (T x, T y, T z), median3(x, y, z))
SHIM_ANY(clamp, (T x, T low, T high), shim::least(shim::most(x, low), high))
SHIM_ANY(abs, (T x), x <= 0 ? T(0 - x) : x)
SHIM_FUNCTION(absdiff, shim::magnitudes<V>, shim::common<A...>, (T x, T y), x > y ? x - y : y - x)
SHIM_ANY(addsat, (T x, T y), shim::saturated<T>(__int128(x) + y))
SHIM_ANY(subsat, (T x, T y), shim::saturated<T>(__int128(x) - y))
SHIM_ANY(madsat, (T x, T y, T z), shim::saturated_product(x, y, z))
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
SHIM_TEST(isnormal, (T x), __builtin_isfinite(float(x)) && fabs(x) >= numeric_limits<T>::min())
SHIM_TEST(isordered, (float x, float y), x == x && y == y)
SHIM_TEST(isunordered, (float x, float y), x != x || y != y)
SHIM_TEST(signbit, (float x), __builtin_signbit(x))

template <shim::Numeric V> constexpr V extract_bits(V x, uint offset, uint count) {
    constexpr uint width = shim::bits<shim::element_t<V>>;
    return count ? V(V(x << (width - offset - count)) >> (width - count)) : V(0);
}
template <shim::Numeric V> constexpr V insert_bits(V base, V insert, uint offset, uint count) {
    if (count == 0) return base;
    V field = V(~0ul >> (64 - count) << offset);
    return (base & ~field) | (insert << offset & field);
}
template <shim::Numeric A, shim::Numeric B, shim::Numeric X> constexpr auto smoothstep(A low, B high, X x) {
    auto t = saturate((x - low) / (high - low));
    return t * t * (3 - 2 * t);
}
template <shim::Numeric X, shim::Numeric V> constexpr V sincos(X x, V& cosine) { cosine = cos(V(x)); return sin(V(x)); }
template <shim::Numeric X, shim::Numeric V> constexpr V modf(X x, V& whole) {
    whole = trunc(V(x));
    return copysign(fmod(shim::generate<V>([&](int i) { return isinf(shim::lane(x, i)) ? 0 : shim::lane(x, i); }), V(1)), V(x));
}
template <shim::Numeric V> constexpr V frexp(V x, shim::exponents<V>& exponent) {
    return shim::generate<V>([&](int i) { return __builtin_frexpf(float(shim::lane(x, i)), (int*)&exponent + i); });
}
template <shim::Numeric V> constexpr V frexp(V x, shim::exponents<V>* exponent) { return frexp(x, *exponent); }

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
template <shim::Numeric V> constexpr V faceforward(V normal, V x, V reference) { return dot(reference, x) < 0 ? normal : -normal; }
template <shim::Numeric V> constexpr V refract(V x, V normal, shim::element_t<V> ratio) {
    auto along = dot(normal, x), k = 1 - ratio * ratio * (1 - along * along);
    return k < 0 ? V(0) : ratio * x - (ratio * along + sqrt(k)) * normal;
}
template <class T, bool P, bool Q> constexpr vec<T, 3> cross(vec<T, 3, P> a, vec<T, 3, Q> b) {
    return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}
template <class T, int C, int R> constexpr matrix<T, R, C> transpose(const matrix<T, C, R>& m) {
    matrix<T, R, C> flipped{};
    for (int c = 0; c < C; c++) for (int r = 0; r < R; r++) flipped[r][c] = m[c][r];
    return flipped;
}
template <class T, int N> constexpr T determinant(const matrix<T, N, N>& m) {
    if constexpr (N == 2) {
        return m[0][0] * m[1][1] - m[1][0] * m[0][1];
    } else {
        T sum = 0;
        for (int skipped = 0; skipped < N; skipped++) {
            matrix<T, N - 1, N - 1> minor{};
            for (int c = 0; c < N - 1; c++) for (int r = 0; r < N - 1; r++) minor[c][r] = m[c + (c >= skipped)][r + 1];
            sum += (skipped % 2 ? -1 : 1) * m[skipped][0] * determinant(minor);
        }
        return sum;
    }
}
SHIM_EVERY_MODE(sincos) SHIM_EVERY_MODE(modf) SHIM_EVERY_MODE(frexp) SHIM_EVERY_MODE(smoothstep) SHIM_EVERY_MODE(length)
SHIM_EVERY_MODE(length_squared) SHIM_EVERY_MODE(distance) SHIM_EVERY_MODE(distance_squared) SHIM_EVERY_MODE(normalize)

}  // namespace metal
