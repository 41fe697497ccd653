// What cuda_fp16.h and cuda_bf16.h have. Each step is computed in float and then rounded.

// Toward zero (1), up (2) or down (3).
template <int D> float directed_bfloat(float x) {
    uint outward = D != 1 && is_negative(x) == (D == 3) ? 0xffffu : 0u;
    return is_nan(x) ? x : as_type<float>(as_type<uint>(x) + outward & 0xffff0000u);
}

namespace cuda_api {

#define PAIR_OPERATOR(P, symbol) \
    P operator symbol(P a, P b) { return {a.x symbol b.x, a.y symbol b.y}; } \
    inline P &operator symbol##=(P &a, P b) { \
        a = a symbol b; \
        return a; \
    }
#define PAIR_TEST(P, symbol) inline bool operator symbol(P a, P b) { return a.x symbol b.x && a.y symbol b.y; }
#define NARROW_FLOAT(S, P, name) \
    PAIR_OPERATOR(P, +) PAIR_OPERATOR(P, -) PAIR_OPERATOR(P, *) PAIR_OPERATOR(P, /) \
    PAIR_TEST(P, ==) PAIR_TEST(P, <) PAIR_TEST(P, <=) PAIR_TEST(P, >) PAIR_TEST(P, >=) \
    inline bool operator!=(P a, P b) { return a.x != b.x && a.y != b.y; } \
    inline P operator-(P a) { return {-a.x, -a.y}; } \
    inline float __##name##2float(S x) { return x; } \
    inline S __float2##name(float x) { return x; } \
    inline S __float2##name##_rn(float x) { return x; } \
    inline S __int2##name##_rn(int x) { return x; } \
    inline S __uint2##name##_rn(uint x) { return x; } \
    inline S __short2##name##_rn(short x) { return x; } \
    inline S __ushort2##name##_rn(ushort x) { return x; } \
    FROM_FLOAT(__##name##2int, S, int) FROM_FLOAT(__##name##2uint, S, uint) \
    FROM_FLOAT(__##name##2short, S, short) FROM_FLOAT(__##name##2ushort, S, ushort) \
    inline short __##name##_as_short(S x) { return as_type<short>(x); } \
    inline ushort __##name##_as_ushort(S x) { return as_type<ushort>(x); } \
    inline S __short_as_##name(short x) { return as_type<S>(x); } \
    inline S __ushort_as_##name(ushort x) { return as_type<S>(x); } \
    inline P make_##name##2(S x, S y) { return {x, y}; } \
    inline P __halves2##name##2(S x, S y) { return {x, y}; } \
    inline P __floats2##name##2_rn(S x, S y) { return {x, y}; } \
    inline P __##name##2##name##2(S x) { return {x, x}; } \
    inline P __float2##name##2_rn(S x) { return {x, x}; } \
    inline P __float22##name##2_rn(float2 a) { return {S(a.x), S(a.y)}; } \
    inline float2 __##name##22float2(P a) { return {a.x, a.y}; } \
    inline S __low2##name(P a) { return a.x; } \
    inline S __high2##name(P a) { return a.y; } \
    inline float __low2float(P a) { return a.x; } \
    inline float __high2float(P a) { return a.y; } \
    inline P __low2##name##2(P a) { return {a.x, a.x}; } \
    inline P __high2##name##2(P a) { return {a.y, a.y}; } \
    inline P __lows2##name##2(P a, P b) { return {a.x, b.x}; } \
    inline P __highs2##name##2(P a, P b) { return {a.y, b.y}; } \
    inline P __lowhigh2highlow(P a) { return {a.y, a.x}; }
NARROW_FLOAT(half, half2, half) NARROW_FLOAT(bfloat, nv_bfloat162, bfloat16)

#define DIRECTED_FROM(from, S, suffix, D) \
    inline half __##from##2half##suffix(S x) { return directed_half<D>(directed_float<D>(x)); } \
    inline bfloat __##from##2bfloat16##suffix(S x) { return directed_bfloat<D>(directed_float<D>(x)); }
#define DIRECTED(suffix, D) \
    inline half __float2half##suffix(float x) { return directed_half<D>(x); } \
    inline bfloat __float2bfloat16##suffix(float x) { return directed_bfloat<D>(x); } \
    DIRECTED_FROM(int, int, suffix, D) DIRECTED_FROM(uint, uint, suffix, D) \
    DIRECTED_FROM(short, short, suffix, D) DIRECTED_FROM(ushort, ushort, suffix, D)
DIRECTED(_rz, 1) DIRECTED(_ru, 2) DIRECTED(_rd, 3)
// A power of two, given as a float's exponent.
inline bfloat __nv_cvt_e8m0_to_bf16raw(uchar x) { return as_type<float>(x == 0 ? 0x400000u : x == 255 ? 0x7fff0000u : uint(x) << 23); }

// Each with its form for pairs. A float among the arguments becomes the narrow type of another.
#define NARROW(A, C) decltype(sizeof(A) == 2 && __is_float<A>() ? A() : sizeof(C) == 2 && __is_float<C>() ? C() : half())
#define HALVES1(name, paired, value) \
    template <class A, class S = NARROW(A, A)> inline S name(A first) { \
        float a = S(first); \
        return value; \
    } \
    template <class P> inline P paired(P a) { return {name(a.x), name(a.y)}; }
#define HALVES2(name, paired, R, value) \
    template <class A, class C, class S = NARROW(A, C)> inline R name(A first, C second) { \
        float a = S(first), b = S(second); \
        return value; \
    } \
    template <class P> inline P paired(P a, P b) { return {name(a.x, b.x), name(a.y, b.y)}; }
#define HALVES3(name, paired, value) \
    template <class A, class C, class D, class S = NARROW(A, C)> inline S name(A first, C second, D third) { \
        float sum = float(S(first)) * float(S(second)) + float(S(third)); \
        return value; \
    } \
    template <class P> inline P paired(P a, P b, P c) { return {name(a.x, b.x, c.x), name(a.y, b.y, c.y)}; }
#define HALF_MATHS(name) HALVES1(h##name, h2##name, ::name(a))
#define HALF_TEST(name, value) \
    HALVES2(__h##name, __h##name##2, bool, value) \
    template <class P> inline bool __hb##name##2(P a, P b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); } \
    template <class P> inline uint __h##name##2_mask(P a, P b) { return __h##name(a.x, b.x) * 0xffffu | __h##name(a.y, b.y) * 0xffff0000u; }
HALF_MATHS(ceil) HALF_MATHS(cos) HALF_MATHS(exp) HALF_MATHS(exp10) HALF_MATHS(exp2) HALF_MATHS(floor) HALF_MATHS(log)
HALF_MATHS(log10) HALF_MATHS(log2) HALF_MATHS(rint) HALF_MATHS(rsqrt) HALF_MATHS(sin) HALF_MATHS(sqrt) HALF_MATHS(tanh)
HALF_MATHS(trunc) HALVES1(hrcp, h2rcp, 1.0f / a) HALVES1(__habs, __habs2, ::abs(a)) HALVES1(__hneg, __hneg2, -a)
HALVES2(__hadd_rn, __hadd2, S, a + b) HALVES2(__hsub, __hsub2, S, a - b) HALVES2(__hmul, __hmul2, S, a * b)
HALVES2(__hdiv, __h2div, S, a / b) HALVES2(__hmax, __hmax2, S, ::fmax(a, b)) HALVES2(__hmin, __hmin2, S, ::fmin(a, b))
HALVES2(__hadd_sat, __hadd2_sat, S, clamp_to_unit(a + b)) HALVES2(__hsub_sat, __hsub2_sat, S, clamp_to_unit(a - b))
HALVES2(__hmul_sat, __hmul2_sat, S, clamp_to_unit(a * b))
SAME2(__hsub_rn, __hsub) SAME2(__hmul_rn, __hmul) SAME2(__hadd2_rn, __hadd2) SAME2(__hsub2_rn, __hsub2) SAME2(__hmul2_rn, __hmul2)
HALVES3(__hfma, __hfma2, sum) HALVES3(__hfma_sat, __hfma2_sat, clamp_to_unit(sum)) HALVES3(__hfma_relu, __hfma2_relu, sum < 0.0f ? 0.0f : sum)
HALF_TEST(eq, a == b) HALF_TEST(ne, a < b || a > b) HALF_TEST(neu, a != b)
HALF_TEST(lt, a < b) HALF_TEST(le, a <= b) HALF_TEST(gt, a > b) HALF_TEST(ge, a >= b)
HALF_TEST(ltu, a < b || is_nan(a) || is_nan(b)) HALF_TEST(leu, a <= b || is_nan(a) || is_nan(b))
HALF_TEST(gtu, a > b || is_nan(a) || is_nan(b)) HALF_TEST(geu, a >= b || is_nan(a) || is_nan(b))
HALF_TEST(equ, a == b || is_nan(a) || is_nan(b))
HALVES2(__hmax_nan, __hmax2_nan, S, is_nan(a) || is_nan(b) ? NAN : ::max(a, b))
HALVES2(__hmin_nan, __hmin2_nan, S, is_nan(a) || is_nan(b) ? NAN : ::min(a, b))
template <class P> inline P __hisnan2(P a) { return {is_nan(a.x), is_nan(a.y)}; }
inline bool __hisnan(float x) { return is_nan(x); }
inline int __hisinf(float x) { return is_infinite(x) * (x < 0.0f ? -1 : 1); }
// Of two ints, this is their mean.
template <class A, class C> inline auto __hadd(A a, C b) { return __is_float<A>() || __is_float<C>() ? __hadd_rn(a, b) : hadd(int(a), int(b)); }

}
