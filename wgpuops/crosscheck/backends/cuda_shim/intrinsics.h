// CUDA's intrinsics for floats, integers and memory. The fast approximate ones are exact here.
#pragma once
#include "maths.h"
#include "vectors.h"

namespace shim {

enum Rounding { rn, rz, rd, ru };

inline double whole(double x, Rounding mode) { return mode == rn ? rint(x) : mode == rz ? trunc(x) : mode == rd ? floor(x) : ceil(x); }

// To a binary format with this many digits, whose normal numbers lie from 2^least up to 2^(2 - least).
inline double rounded(double x, Rounding mode, int digits = 24, int least = -126) {
    if (x == 0 || !isfinite(x)) return x;
    int step = max(ilogb(x), least) - digits + 1;
    double near = ldexp(whole(ldexp(x, -step), mode), step), end = ldexp(1.0, 2 - least);
    if (fabs(near) < end) return near;
    bool is_outward = mode == rn || mode == (x < 0 ? rd : ru);
    return copysign(is_outward ? __builtin_inf() : end - ldexp(end, -digits), x);
}

// The sum, moved to an odd neighbour if it is not exact, so that it can be rounded again in any direction.
inline double sum(double a, double b) {
    double near = a + b, part = near - a, lost = (a - (near - part)) + (b - part);
    bool is_odd = __builtin_bit_cast(long, near) & 1;
    return lost == 0 || is_odd || !isfinite(near) ? near : __builtin_nextafter(near, lost * __builtin_inf());
}

template <class T> T saturated(double x) {
    using Limits = std::numeric_limits<T>;
    return x != x ? 0 : x <= double(Limits::min()) ? Limits::min() : x >= double(Limits::max()) ? Limits::max() : T(x);
}

// Applies a function to each of the narrow integers that two words hold.
template <class Lane, class F> uint each(uint a, uint b, F apply) {
    uint all = 0, bits = 8 * sizeof(Lane);
    for (uint at = 0; at < 32; at += bits) all |= (apply(int(Lane(a >> at)), int(Lane(b >> at))) & ((1u << bits) - 1)) << at;
    return all;
}

// Of the narrow integers in two words, the sum of a function of each pair.
template <class A, class B, class F> uint total(uint a, uint b, F apply) {
    uint all = 0;
    for (uint i = 0; i < 4 / sizeof(A); i++) all += apply(int(A(a >> 8 * sizeof(A) * i)), int(B(b >> 8 * sizeof(B) * i)));
    return all;
}
inline int product(int a, int b) { return a * b; }
inline int distance(int a, int b) { return abs(a - b); }

}  // namespace shim

#define SHIM_FAST(name) inline float __##name(float x) { return name(x); }
SHIM_FAST(expf) SHIM_FAST(exp10f) SHIM_FAST(logf) SHIM_FAST(log2f) SHIM_FAST(log10f)
SHIM_FAST(sinf) SHIM_FAST(cosf) SHIM_FAST(tanf) SHIM_FAST(tanhf)
inline float __powf(float x, float y) { return exp2(y * log2(double(x))); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
inline void __sincosf(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
inline int __isnanf(float x) { return isnan(x); }
inline int __isinff(float x) { return isinf(x); }
inline int __finitef(float x) { return isfinite(x); }

#define SHIM_CONVERT(name, T, mode)                                                                          \
    inline T __float2##name##_##mode(float x) { return shim::saturated<T>(shim::whole(x, shim::mode)); }     \
    inline float __##name##2float_##mode(T x) { return shim::rounded(shim::sum(x - x % 4096, x % 4096), shim::mode); }
#define SHIM_ROUNDED(mode)                                                                                   \
    SHIM_CONVERT(int, int, mode) SHIM_CONVERT(uint, uint, mode)                                              \
    SHIM_CONVERT(ll, long long, mode) SHIM_CONVERT(ull, unsigned long long, mode)                            \
    inline float __fadd_##mode(float a, float b) { return shim::rounded(shim::sum(a, b), shim::mode); }      \
    inline float __fsub_##mode(float a, float b) { return __fadd_##mode(a, -b); }                            \
    inline float __fmul_##mode(float a, float b) { return shim::rounded(double(a) * b, shim::mode); }        \
    inline float __fdiv_##mode(float a, float b) { return shim::rounded(double(a) / b, shim::mode); }        \
    inline float __frcp_##mode(float x) { return __fdiv_##mode(1, x); }                                      \
    inline float __fsqrt_##mode(float x) { return shim::rounded(sqrt(double(x)), shim::mode); }              \
    inline float __fmaf_##mode(float a, float b, float c) { return shim::rounded(shim::sum(double(a) * b, c), shim::mode); } \
    inline float __fmaf_ieee_##mode(float a, float b, float c) { return __fmaf_##mode(a, b, c); }
SHIM_ROUNDED(rn) SHIM_ROUNDED(rz) SHIM_ROUNDED(rd) SHIM_ROUNDED(ru)

#define SHIM_BITS(a, A, b, B)                                                  \
    inline B __##a##_as_##b(A x) { return __builtin_bit_cast(B, x); }          \
    inline A __##b##_as_##a(B x) { return __builtin_bit_cast(A, x); }
SHIM_BITS(float, float, int, int) SHIM_BITS(float, float, uint, uint) SHIM_BITS(double, double, longlong, long long)

inline int __popc(uint x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned long long __brevll(unsigned long long x) {
    unsigned long long reversed = 0;
    for (int i = 0; i < 64; i++) reversed = reversed << 1 | (x >> i & 1);
    return reversed;
}
inline uint __brev(uint x) { return __brevll(x) >> 32; }
inline int __mul24(int a, int b) { return (a << 8 >> 8) * (b << 8 >> 8); }
inline uint __umul24(uint a, uint b) { return (a & 0xffffff) * (b & 0xffffff); }
inline int __mulhi(int a, int b) { return long(a) * b >> 32; }
inline uint __umulhi(uint a, uint b) { return ulong(a) * b >> 32; }
inline long long __mul64hi(long long a, long long b) { return __int128(a) * b >> 64; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }
inline int __hadd(int a, int b) { return (long(a) + b) >> 1; }
inline int __rhadd(int a, int b) { return (long(a) + b + 1) >> 1; }
inline uint __uhadd(uint a, uint b) { return (ulong(a) + b) >> 1; }
inline uint __urhadd(uint a, uint b) { return (ulong(a) + b + 1) >> 1; }
inline uint __sad(int a, int b, uint sum) { return abs(long(a) - b) + sum; }
inline uint __usad(uint a, uint b, uint sum) { return abs(long(a) - b) + sum; }
inline uint __funnelshift_lc(uint low, uint high, uint by) { return (ulong(high) << 32 | low) << min(by, 32) >> 32; }
inline uint __funnelshift_rc(uint low, uint high, uint by) { return (ulong(high) << 32 | low) >> min(by, 32); }
inline uint __funnelshift_l(uint low, uint high, uint by) { return __funnelshift_lc(low, high, by % 32); }
inline uint __funnelshift_r(uint low, uint high, uint by) { return __funnelshift_rc(low, high, by % 32); }
inline uint __byte_perm(uint low, uint high, uint choices) {
    uint word = 0;
    for (int i = 0; i < 4; i++) word |= ((ulong(high) << 32 | low) >> 8 * (choices >> 4 * i & 7) & 0xff) << 8 * i;
    return word;
}

#define SHIM_DOTS(T, Byte, Short, Bytes)                                                                          \
    inline T __dp4a(T a, T b, T sum) { return shim::total<Byte, Byte>(a, b, shim::product) + sum; }               \
    inline T __dp4a(Bytes a, Bytes b, T sum) { return __dp4a(__builtin_bit_cast(T, a), __builtin_bit_cast(T, b), sum); } \
    inline T __dp2a_lo(T a, T b, T sum) { return shim::total<Short, Byte>(a, b, shim::product) + sum; }           \
    inline T __dp2a_hi(T a, T b, T sum) { return __dp2a_lo(a, b >> 16, sum); }
SHIM_DOTS(int, int8_t, int16_t, char4) SHIM_DOTS(uint, uint8_t, uint16_t, uchar4)

#define SHIM_PACKED(name, Lane, ...)                                                                              \
    inline uint __v##name(uint x, uint y) { return shim::each<Lane>(x, y, [](int a, int b) { return __VA_ARGS__; }); }
#define SHIM_PACKED_TEST(name, Lane, test) SHIM_PACKED(cmp##name, Lane, -(a test b)) SHIM_PACKED(set##name, Lane, int(a test b))
#define SHIM_PACKED_BY_SIGN(sign, count, Lane)                                                                    \
    SHIM_PACKED(add##sign##s##count, Lane, shim::saturated<Lane>(a + b))                                          \
    SHIM_PACKED(sub##sign##s##count, Lane, shim::saturated<Lane>(a - b))                                          \
    SHIM_PACKED(min##sign##count, Lane, min(a, b)) SHIM_PACKED(max##sign##count, Lane, max(a, b))                 \
    SHIM_PACKED(absdiff##sign##count, Lane, abs(a - b))                                                           \
    SHIM_PACKED(avg##sign##count, Lane, (a + b + (a + b >= 0)) >> 1)                                              \
    SHIM_PACKED_TEST(lt##sign##count, Lane, <) SHIM_PACKED_TEST(le##sign##count, Lane, <=)                        \
    SHIM_PACKED_TEST(gt##sign##count, Lane, >) SHIM_PACKED_TEST(ge##sign##count, Lane, >=)                        \
    inline uint __vsad##sign##count(uint a, uint b) { return shim::total<Lane, Lane>(a, b, shim::distance); }
#define SHIM_PACKED_BY_COUNT(count, Signed, Unsigned)                                                             \
    SHIM_PACKED_BY_SIGN(s, count, Signed) SHIM_PACKED_BY_SIGN(u, count, Unsigned)                                 \
    SHIM_PACKED(add##count, Unsigned, a + b) SHIM_PACKED(sub##count, Unsigned, a - b)                             \
    SHIM_PACKED(haddu##count, Unsigned, (a + b) >> 1)                                                             \
    SHIM_PACKED_TEST(eq##count, Unsigned, ==) SHIM_PACKED_TEST(ne##count, Unsigned, !=)                           \
    inline uint __vneg##count(uint x) { return __vsub##count(0, x); }                                             \
    inline uint __vnegss##count(uint x) { return __vsubss##count(0, x); }                                         \
    inline uint __vabsss##count(uint x) { return __vmaxs##count(x, __vnegss##count(x)); }                         \
    inline uint __vabs##count(uint x) { return __vabsdiffs##count(x, 0); }
SHIM_PACKED_BY_COUNT(4, int8_t, uint8_t) SHIM_PACKED_BY_COUNT(2, int16_t, uint16_t)

#define SHIM_LOAD(name) template <class T> T name(const T* from) { return *from; }
#define SHIM_STORE(name) template <class T> void name(T* to, std::type_identity_t<T> value) { *to = value; }
SHIM_LOAD(__ldg) SHIM_LOAD(__ldca) SHIM_LOAD(__ldcg) SHIM_LOAD(__ldcs) SHIM_LOAD(__ldlu) SHIM_LOAD(__ldcv)
SHIM_STORE(__stwb) SHIM_STORE(__stcg) SHIM_STORE(__stcs) SHIM_STORE(__stwt)

// By bytes, so that the watcher sees them.
inline void* memcpy(void* to, const void* from, size_t size) {
    for (size_t i = 0; i < size; i++) ((char*)to)[i] = ((const char*)from)[i];
    return to;
}
inline void* memset(void* to, int byte, size_t size) {
    for (size_t i = 0; i < size; i++) ((char*)to)[i] = byte;
    return to;
}
inline void __trap() { __builtin_trap(); }
inline void __nanosleep(uint) {}
#ifndef __clang__
inline void __builtin_assume(bool) {}
#endif
