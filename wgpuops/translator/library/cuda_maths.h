// CUDA's maths and integer functions.

FLOATS F normal_distribution(F x) { return 0.5f * erfc(x * -M_SQRT1_2_F); }
FLOATS inline F reciprocal_cbrt(F x) { return 1.0f / cbrt(x); }
FLOATS inline F reciprocal_hypot(F a, F b) { return 1.0f / hypot(a, b); }
// An infinite lane outweighs even a NaN.
FLOATS float hypot_of_lanes(F v) { return any(is_infinite(v)) ? INFINITY : exact_length(v); }
template <class S> S truncated(float x) { return saturated<S>(x, lowest<S>(), highest<S>()); }
INTEGERS I floor_quotient(I a, I b) { return a / b - I(a / b * b > a); }
INTEGERS I ceil_quotient(I a, I b) { return a / b + I(a / b * b < a); }
// Of the floats on each side, the one whose last bit is set. It compares with a power of two as the integer does.
INTEGERS float rounded_to_odd(I x) {
    float below = directed_float<3>(x);
    return as_type<uint>(below) & 1u ? below : directed_float<2>(x);
}
// Not inline, since a division in the program's own functions is rounded exactly.
float quick_quotient(float a, float b) { return a / b; }
inline float clamp_to_unit(float x) { return fmin(fmax(x, 0.0f), 1.0f); }

// NVIDIA's GPUs shift every bit out where others wrap the count, and masks such as `(1 << n) - 1` count on that.
INTEGERS I shift_left(I x, uint count) { return count < 32 ? x << count : I(0); }
INTEGERS I shift_right(I x, uint count) { return count < 32 || __is_signed(I) ? x >> min(count, 31u) : I(0); }

uint permute_bytes(uint low, uint high, uint selector) {
    uint4 picks = uint4(selector) >> uint4(0u, 4u, 8u, 12u);
    uint4 bytes = select(uint4(low), uint4(high), (picks & 4u) != 0u) >> (picks & 3u) * 8u & 0xffu;
    return bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24;
}
// The N lanes of type S in a word, each widened to an int.
template <class S, int N> inline vec<int, N> lanes_in(uint word) { return vec<int, N>(as_type<vec<S, N>>(word)); }
template <class S, int N> inline uint word_of(vec<int, N> lanes) { return as_type<uint>(vec<S, N>(lanes)); }
template <class W> W dot_bytes(W a, W b) {
    typedef decltype(__is_signed(W) ? char() : uchar()) Byte;
    return dot_vectors(lanes_in<Byte, 4>(a), lanes_in<Byte, 4>(b));
}
template <class W> W dot_pairs(W a, W b) {
    typedef decltype(__is_signed(W) ? char() : uchar()) Byte;
    typedef decltype(__is_signed(W) ? short() : ushort()) Pair;
    return dot_vectors(lanes_in<Pair, 2>(a), lanes_in<Byte, 4>(b).xy);
}

namespace cuda_api {

// Without its `f`, a function gives a double unless all of its arguments are floats.
#define IS_SINGLE(A) (__is_float<A>() && !__is_same(A, __double))
#define REAL(is_single) decltype(is_single ? float() : __double())
#define SINGLE(A, x) float((REAL(IS_SINGLE(A)))x)
#define MATHS1_AS(name, as) \
    inline float name##f(float x) { return ::as(x); } \
    template <class A> inline auto name(A x) { return (REAL(IS_SINGLE(A)))::as(SINGLE(A, x)); }
#define MATHS2_AS(name, as) \
    inline float name##f(float x, float y) { return ::as(x, y); } \
    template <class A, class C> inline auto name(A x, C y) { \
        return (REAL(IS_SINGLE(A) && IS_SINGLE(C)))::as(SINGLE(A, x), SINGLE(C, y)); \
    }
#define OWN1(name, as) \
    inline float name##f(float x) { return as(x); } \
    template <class A> inline auto name(A x) { return (REAL(IS_SINGLE(A)))as(SINGLE(A, x)); }
#define WHOLE(name) \
    inline float name##f(float x) { return ::name(x); } \
    template <class A> inline auto name(A x) { return IS_SINGLE(A) ? name##f(x) : __##name(x); }
WHOLE(ceil) WHOLE(floor) WHOLE(trunc)
#define MATHS1(name) MATHS1_AS(name, name)
#define MATHS2(name) MATHS2_AS(name, name)
MATHS1(acos) MATHS1(acosh) MATHS1(asin) MATHS1(asinh) MATHS1(atan) MATHS1(atanh) MATHS1(cbrt) MATHS1(cos)
MATHS1(cosh) MATHS1(cospi) MATHS1(erf) MATHS1(erfc) MATHS1(exp) MATHS1(exp10) MATHS1(exp2) MATHS1(expm1) MATHS1(fabs)
MATHS1(lgamma) MATHS1(log) MATHS1(log10) MATHS1(log1p) MATHS1(log2) MATHS1(logb) MATHS1(rint) MATHS1(round)
MATHS1(rsqrt) MATHS1(sin) MATHS1(sinh) MATHS1(sinpi) MATHS1(sqrt) MATHS1(tan) MATHS1(tanh) MATHS1(tgamma)
MATHS1_AS(nearbyint, rint) OWN1(normcdf, normal_distribution) OWN1(rcbrt, reciprocal_cbrt)
MATHS2(atan2) MATHS2(copysign) MATHS2(fdim) MATHS2(fmax) MATHS2(fmin) MATHS2(fmod) MATHS2(hypot)
MATHS2(remainder)

// A whole power of two is exact.
#define POWER(x, y) (__is_known(x) && x == 2 && !__is_float<C>() ? ::ldexp(1.0f, y) : ::pow(SINGLE(A, x), SINGLE(C, y)))
inline float powf(float x, float y) { return ::pow(x, y); }
template <class A, class C> inline auto pow(A x, C y) { return (REAL(IS_SINGLE(A) && IS_SINGLE(C)))POWER(x, y); }
inline float fmaf(float a, float b, float c) { return ::fma(a, b, c); }
template <class A, class C, class D> inline auto fma(A a, C b, D c) {
    return (REAL(IS_SINGLE(A) && IS_SINGLE(C) && IS_SINGLE(D)))fmaf(SINGLE(A, a), SINGLE(C, b), SINGLE(D, c));
}
inline float nextafterf(float x, float y) { return ::nextafter(x, y); }
inline float rhypotf(float a, float b) { return reciprocal_hypot(a, b); }
inline float norm3df(float x, float y, float z) { return hypot_of_lanes(vec<float, 3>(x, y, z)); }
inline float norm4df(float x, float y, float z, float w) { return hypot_of_lanes(vec<float, 4>(x, y, z, w)); }
inline float rnorm3df(float x, float y, float z) { return 1.0f / norm3df(x, y, z); }
inline float rnorm4df(float x, float y, float z, float w) { return 1.0f / norm4df(x, y, z, w); }
inline float fdividef(float a, float b) { return a / b; }
inline float __fdividef(float a, float b) { return quick_quotient(a, b); }
inline float ldexpf(float x, int exponent) { return ::ldexp(x, exponent); }
template <class A> inline auto ldexp(A x, int exponent) { return (REAL(IS_SINGLE(A)))ldexpf(SINGLE(A, x), exponent); }
SAME2(scalbnf, ldexpf) SAME2(scalbn, ldexp)
inline int ilogbf(float x) { return is_nan(x) ? INT_MIN : ::ilogb(x); }
inline float frexpf(float x, int *exponent) { return frexp_into(x, *exponent); }
inline float modff(float x, float *whole) { return modf_into(x, *whole); }
inline float remquof(float x, float y, int *quotient) { return remquo_into(x, y, *quotient); }
// A double's exponent is made whole, so it comes under the rule for that.
template <class A> inline auto frexp(A x, int *exponent) {
    if (!IS_SINGLE(A)) (void)int(fabs(x));
    return (REAL(IS_SINGLE(A)))frexpf(SINGLE(A, x), exponent);
}
SAME2(modf, modff)
inline float nanf(const char *tag) { return NAN; }
#define SINE_AND_COSINE(name, both) \
    inline void name(float x, float *sine, float *cosine) { \
        auto point = both; \
        *sine = point.y; \
        *cosine = point.x; \
    }
SINE_AND_COSINE(sincosf, cosine_and_sine(x)) SINE_AND_COSINE(sincos, cosine_and_sine(x))
SINE_AND_COSINE(sincospif, cosine_and_sine_pi(x)) SINE_AND_COSINE(__sincosf, (vec<float, 2>(quick_cos(x), quick_sin(x))))
#define TO_WHOLE(name, S, rounded) \
    inline S name##f(float x) { return truncated<S>(::rounded(x)); } \
    template <class A> inline S name(A x) { return IS_SINGLE(A) ? name##f(x) : __is_float<A>() ? S(rounded(x)) : S(trunc(x)); }
TO_WHOLE(lrint, long, rint) TO_WHOLE(llrint, long long, rint) TO_WHOLE(lround, long, round) TO_WHOLE(llround, long long, round)
inline bool isnan(float x) { return is_nan(x); }
inline bool isinf(float x) { return is_infinite(x); }
inline bool isfinite(float x) { return is_finite(x); }
inline bool signbit(float x) { return is_negative(x); }
inline int __isnanf(float x) { return is_nan(x); }
inline int __isinff(float x) { return is_infinite(x); }

#define EXTREME(name) \
    template <class A, class C, class R = decltype(A() + C())> inline R name(A a, C b) { \
        return __is_float<R>() ? ::f##name(float(R(a)), float(R(b))) : ::name(R(a), R(b)); \
    } \
    inline uint u##name(uint a, uint b) { return ::name(a, b); } \
    inline long long ll##name(long long a, long long b) { return ::name(a, b); } \
    inline unsigned long long ull##name(unsigned long long a, unsigned long long b) { return ::name(a, b); }
EXTREME(min) EXTREME(max)
NUMBERS inline auto abs(T x) { return ::abs(+x); }
inline long labs(long x) { return ::abs(x); }
inline long long llabs(long long x) { return ::abs(x); }

inline float __expf(float x) { return ::exp(x); }
inline float __exp10f(float x) { return ::exp10(x); }
inline float __logf(float x) { return quick_log(x); }
inline float __log2f(float x) { return quick_log2(x); }
inline float __log10f(float x) { return quick_log10(x); }
inline float __sinf(float x) { return quick_sin(x); }
inline float __cosf(float x) { return quick_cos(x); }
inline float __tanf(float x) { return quick_tan(x); }
inline float __tanhf(float x) { return ::tanh(x); }
inline float __powf(float x, float y) { return ::exp2(y * quick_log2(x)); }
inline float __saturatef(float x) { return clamp_to_unit(x); }
// These are never fused with their neighbours.
inline float __fadd_rn(float a, float b) { return __hidden(__hidden(a) + __hidden(b)); }
inline float __fsub_rn(float a, float b) { return __hidden(__hidden(a) - __hidden(b)); }
inline float __fmul_rn(float a, float b) { return __hidden(a * b); }
inline float __frcp_rn(float x) { return 1.0f / x; }
SAME2(__fdiv_rn, fdividef) SAME3(__fmaf_rn, fmaf) SAME3(__fmaf_ieee_rn, fmaf) SAME1(__fsqrt_rn, sqrtf) SAME1(__frsqrt_rn, rsqrtf)

inline float __int_as_float(int x) { return as_type<float>(x); }
inline float __uint_as_float(uint x) { return as_type<float>(x); }
inline int __float_as_int(float x) { return as_type<int>(x); }
inline uint __float_as_uint(float x) { return as_type<uint>(x); }
#define FROM_FLOAT(name, From, S) \
    inline S name##_rn(From x) { return truncated<S>(::rint(float(x))); } \
    inline S name##_rz(From x) { return truncated<S>(float(x)); } \
    inline S name##_ru(From x) { return truncated<S>(::ceil(float(x))); } \
    inline S name##_rd(From x) { return truncated<S>(::floor(float(x))); }
#define WITH_FLOAT(name, S) \
    FROM_FLOAT(__float2##name, float, S) \
    inline float __##name##2float_rn(S x) { return x; } \
    inline float __##name##2float_rz(S x) { return directed_float<1>(x); } \
    inline float __##name##2float_ru(S x) { return directed_float<2>(x); } \
    inline float __##name##2float_rd(S x) { return directed_float<3>(x); }
WITH_FLOAT(int, int) WITH_FLOAT(uint, uint) WITH_FLOAT(ll, long long) WITH_FLOAT(ull, unsigned long long)

typedef float2 cuFloatComplex;
typedef float2 cuComplex;
typedef float2 cufftComplex;
SAME2(make_cuFloatComplex, make_float2) SAME2(make_cuComplex, make_float2)
inline float cuCrealf(float2 z) { return z.x; }
inline float cuCimagf(float2 z) { return z.y; }
inline float cuCabsf(float2 z) { return ::hypot(z.x, z.y); }
inline float2 cuConjf(float2 z) { return {z.x, -z.y}; }
float2 cuCaddf(float2 a, float2 b) { return {a.x + b.x, a.y + b.y}; }
float2 cuCsubf(float2 a, float2 b) { return {a.x - b.x, a.y - b.y}; }
float2 cuCmulf(float2 a, float2 b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; }
float2 cuCdivf(float2 a, float2 b) {
    float size = ::abs(b.x) + ::abs(b.y);  // whose square might overflow
    float2 unit = {b.x / size, b.y / size}, product = cuCmulf(make_float2(a.x / size, a.y / size), cuConjf(unit));
    float squares = unit.x * unit.x + unit.y * unit.y;
    return {product.x / squares, product.y / squares};
}

BIT_BUILTINS
inline int __popc(uint x) { return popcount(x); }
inline int __popcll(ulong x) { return popcount(x); }
inline int __clz(uint x) { return clz(x); }
inline int __clzll(ulong x) { return clz(x); }
inline int __ffs(uint x) { return int(firstTrailingBit(x)) + 1; }
inline int __ffsll(ulong x) { return x == 0 ? 0 : int(ctz(x)) + 1; }
inline uint __brev(uint x) { return reverse_bits(x); }
inline unsigned long long __brevll(ulong x) { return reverse_bits(x); }
inline int __mul24(int a, int b) { return (a << 8 >> 8) * (b << 8 >> 8); }
inline uint __umul24(uint a, uint b) { return (a & 0xffffffu) * (b & 0xffffffu); }
inline int __mulhi(int a, int b) { return mul_hi(a, b); }
inline uint __umulhi(uint a, uint b) { return mul_hi(a, b); }
inline long long __mul64hi(long a, long b) { return mul_hi(a, b); }
inline unsigned long long __umul64hi(ulong a, ulong b) { return mul_hi(a, b); }
inline int __rhadd(int a, int b) { return rhadd(a, b); }
inline uint __uhadd(uint a, uint b) { return hadd(a, b); }
inline uint __urhadd(uint a, uint b) { return rhadd(a, b); }
inline uint __sad(int a, int b, uint sum) { return uint(::max(a, b)) - uint(::min(a, b)) + sum; }
inline uint __usad(uint a, uint b, uint sum) { return ::max(a, b) - ::min(a, b) + sum; }
inline uint __byte_perm(uint low, uint high, uint selector) { return permute_bytes(low, high, selector); }
inline uint __funnelshift_l(uint low, uint high, uint by) { return high << (by & 31) | low >> 1 >> (~by & 31); }
inline uint __funnelshift_r(uint low, uint high, uint by) { return low >> (by & 31) | high << 1 << (~by & 31); }
inline uint __funnelshift_lc(uint low, uint high, uint by) { return by > 31 ? low : __funnelshift_l(low, high, by); }
inline uint __funnelshift_rc(uint low, uint high, uint by) { return by > 31 ? high : __funnelshift_r(low, high, by); }

#define SIGNED_AS(A) decltype(__is_same(A, uint) || __is_same(A, uchar4) || __is_same(A, ushort2) ? uint() : int())
template <class A, class W = SIGNED_AS(A)> inline W __dp4a(A a, A b, W sum) { return dot_bytes(as_type<W>(a), as_type<W>(b)) + sum; }
template <class A, class C, class W = SIGNED_AS(A)> inline W __dp2a_lo(A a, C b, W sum) {
    return dot_pairs(as_type<W>(a), as_type<W>(b)) + sum;
}
template <class A, class C, class W = SIGNED_AS(A)> inline W __dp2a_hi(A a, C b, W sum) {
    return dot_pairs(as_type<W>(a), as_type<W>(b) >> 16) + sum;
}

// Arithmetic on the bytes or the pairs of bytes in a word, which are `a` and `b`.
#define IN_LANES(name, S, N, value) \
    uint name(uint first, uint second = 0) { \
        vec<int, N> a = lanes_in<S, N>(first), b = lanes_in<S, N>(second); \
        return word_of<S, N>(value); \
    }
#define SATURATED(S, value) clamp(value, int(lowest<S>()), int(highest<S>()))
#define COMPARED(name, S, N, symbol) \
    IN_LANES(__vcmp##name##N, S, N, (-vec<int, N>(a symbol b))) IN_LANES(__vset##name##N, S, N, (vec<int, N>(a symbol b)))
#define WITH_SIGN(sign, S, N) \
    IN_LANES(__vadd##sign##s##N, S, N, SATURATED(S, a + b)) IN_LANES(__vsub##sign##s##N, S, N, SATURATED(S, a - b)) \
    IN_LANES(__vmax##sign##N, S, N, ::max(a, b)) IN_LANES(__vmin##sign##N, S, N, ::min(a, b)) \
    IN_LANES(__vabsdiff##sign##N, S, N, ::abs(a - b)) \
    COMPARED(lt##sign, S, N, <) COMPARED(le##sign, S, N, <=) COMPARED(gt##sign, S, N, >) COMPARED(ge##sign, S, N, >=) \
    uint __vsad##sign##N(uint a, uint b) { return dot_vectors(::abs(lanes_in<S, N>(a) - lanes_in<S, N>(b)), vec<int, N>(1)); }
#define PACKED(S, U, N) \
    WITH_SIGN(s, S, N) WITH_SIGN(u, U, N) COMPARED(eq, U, N, ==) COMPARED(ne, U, N, !=) \
    IN_LANES(__vadd##N, U, N, a + b) IN_LANES(__vsub##N, U, N, a - b) IN_LANES(__vneg##N, S, N, -a) \
    IN_LANES(__vavgs##N, S, N, (a + b + vec<int, N>(a + b >= 0) >> 1)) IN_LANES(__vnegss##N, S, N, SATURATED(S, -a)) \
    IN_LANES(__vabsss##N, S, N, SATURATED(S, ::abs(a))) \
    IN_LANES(__vabs##N, S, N, ::abs(a)) IN_LANES(__vavgu##N, U, N, a + b + 1 >> 1) IN_LANES(__vhaddu##N, U, N, a + b >> 1)
PACKED(char, uchar, 4) PACKED(short, ushort, 2)

namespace std {
#define FROM_GLOBAL(name) using cuda_api::name; using cuda_api::name##f;
FROM_GLOBAL(acos) FROM_GLOBAL(acosh) FROM_GLOBAL(asin) FROM_GLOBAL(asinh) FROM_GLOBAL(atan) FROM_GLOBAL(atan2)
FROM_GLOBAL(atanh) FROM_GLOBAL(cbrt) FROM_GLOBAL(ceil) FROM_GLOBAL(copysign) FROM_GLOBAL(cos) FROM_GLOBAL(cosh)
FROM_GLOBAL(erf) FROM_GLOBAL(erfc) FROM_GLOBAL(exp) FROM_GLOBAL(exp2) FROM_GLOBAL(expm1) FROM_GLOBAL(fabs)
FROM_GLOBAL(floor) FROM_GLOBAL(fma) FROM_GLOBAL(fmax) FROM_GLOBAL(fmin) FROM_GLOBAL(fmod) FROM_GLOBAL(hypot)
FROM_GLOBAL(ldexp) FROM_GLOBAL(lgamma) FROM_GLOBAL(log) FROM_GLOBAL(log10) FROM_GLOBAL(log1p) FROM_GLOBAL(log2)
FROM_GLOBAL(lround) FROM_GLOBAL(nearbyint) FROM_GLOBAL(pow) FROM_GLOBAL(remainder) FROM_GLOBAL(rint) FROM_GLOBAL(round)
FROM_GLOBAL(sin) FROM_GLOBAL(sinh) FROM_GLOBAL(sqrt) FROM_GLOBAL(tan) FROM_GLOBAL(tanh) FROM_GLOBAL(tgamma)
FROM_GLOBAL(trunc)
using cuda_api::abs; using cuda_api::isfinite; using cuda_api::isinf; using cuda_api::isnan; using cuda_api::signbit;
// Unlike CUDA's own, these keep a NaN that comes first.
NUMBERS inline T min(T a, T b) { return b < a ? b : a; }
NUMBERS inline T max(T a, T b) { return a < b ? b : a; }
NUMBERS inline T clamp(T x, T low, T high) { return x < low ? low : high < x ? high : x; }
}

}
