// CUDA's maths, on the C library's. Each float function is worked out in double and rounded once.
#pragma once
#include "traits.h"

namespace shim {

constexpr double PI = 3.141592653589793;

// Whole turns come off first, and exactly, so that the zeros are exact.
inline double sinpi(double x) {
    double part = __builtin_remainder(x, 2);
    return __builtin_sin(PI * (part > 0.5 ? 1 - part : part < -0.5 ? -1 - part : part));
}

// By bisection of erfc, which falls steadily.
inline double erfcinv(double y) {
    if (!(0 < y && y < 2)) return y == 0 ? __builtin_inf() : y == 2 ? -__builtin_inf() : __builtin_nan("");
    double low = -30, high = 30;
    for (int i = 0; i < 80; i++) (__builtin_erfc((low + high) / 2) > y ? low : high) = (low + high) / 2;
    return y == 1 ? 0 : low;
}

}  // namespace shim

#define SHIM_MATH_1(name, ...)                                                       \
    inline double name(double x) { return __VA_ARGS__; }                             \
    inline float name(float x) { return name(double(x)); }                           \
    inline float name##f(float x) { return name(x); }
#define SHIM_MATH_2(name, ...)                                                       \
    inline double name(double x, double y) { return __VA_ARGS__; }                   \
    inline float name(float x, float y) { return name(double(x), double(y)); }       \
    inline float name##f(float x, float y) { return name(x, y); }
#define SHIM_C_1(name) SHIM_MATH_1(name, __builtin_##name(x))
#define SHIM_C_2(name) SHIM_MATH_2(name, __builtin_##name(x, y))

SHIM_C_1(sqrt) SHIM_C_1(cbrt) SHIM_C_1(fabs) SHIM_C_1(erf) SHIM_C_1(erfc) SHIM_C_1(lgamma) SHIM_C_1(tgamma)
SHIM_C_1(exp) SHIM_C_1(exp2) SHIM_C_1(expm1) SHIM_C_1(log) SHIM_C_1(log2) SHIM_C_1(log10) SHIM_C_1(log1p) SHIM_C_1(logb)
SHIM_C_1(sin) SHIM_C_1(cos) SHIM_C_1(tan) SHIM_C_1(asin) SHIM_C_1(acos) SHIM_C_1(atan)
SHIM_C_1(sinh) SHIM_C_1(cosh) SHIM_C_1(tanh) SHIM_C_1(asinh) SHIM_C_1(acosh) SHIM_C_1(atanh)
SHIM_C_1(floor) SHIM_C_1(ceil) SHIM_C_1(trunc) SHIM_C_1(round) SHIM_C_1(rint) SHIM_C_1(nearbyint)
SHIM_C_2(pow) SHIM_C_2(fmin) SHIM_C_2(fmax) SHIM_C_2(fmod) SHIM_C_2(remainder) SHIM_C_2(fdim) SHIM_C_2(atan2)
SHIM_C_2(hypot) SHIM_C_2(copysign)
SHIM_MATH_1(rsqrt, 1 / sqrt(x)) SHIM_MATH_1(rcbrt, 1 / cbrt(x)) SHIM_MATH_1(exp10, pow(10.0, x))
SHIM_MATH_1(sinpi, shim::sinpi(x)) SHIM_MATH_1(cospi, shim::sinpi(0.5 - fabs(remainder(x, 2.0))))
SHIM_MATH_1(erfcinv, shim::erfcinv(x)) SHIM_MATH_1(erfinv, shim::erfcinv(1 - x))
SHIM_MATH_1(normcdf, erfc(-x / sqrt(2.0)) / 2) SHIM_MATH_1(normcdfinv, -sqrt(2.0) * erfcinv(2 * x))
SHIM_MATH_2(rhypot, 1 / hypot(x, y))

inline float pow(float x, int y) { return pow(double(x), double(y)); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline float fma(float a, float b, float c) { return fmaf(a, b, c); }
inline float fdividef(float a, float b) { return a / b; }
inline float nextafterf(float from, float to) { return __builtin_nextafterf(from, to); }
inline float nanf(const char*) { return __builtin_nanf(""); }
inline float norm3df(float x, float y, float z) { return hypot(hypot(double(x), double(y)), double(z)); }
inline float norm4df(float x, float y, float z, float w) { return hypot(hypot(double(x), double(y)), hypot(double(z), double(w))); }
inline float rnorm3df(float x, float y, float z) { return 1 / norm3df(x, y, z); }
inline float rnorm4df(float x, float y, float z, float w) { return 1 / norm4df(x, y, z, w); }

#define SHIM_FOR_FLOAT(T, suffix)                                                                   \
    inline T ldexp##suffix(T x, int power) { return __builtin_ldexp(x, power); }                    \
    inline T scalbn##suffix(T x, int power) { return __builtin_ldexp(x, power); }                   \
    inline T frexp##suffix(T x, int* power) { return __builtin_frexp(x, power); }                   \
    inline T modf##suffix(T x, T* whole) { return copysign(__builtin_isinf(x) ? T(0) : x - trunc(x), *whole = trunc(x)); } \
    inline T remquo##suffix(T x, T y, int* quotient) { return __builtin_remquo(x, y, quotient); }   \
    inline int ilogb##suffix(T x) { return __builtin_ilogb(x); }                                    \
    inline long lrint##suffix(T x) { return rint(x); }                                              \
    inline long lround##suffix(T x) { return round(x); }                                            \
    inline long long llrint##suffix(T x) { return rint(x); }                                        \
    inline long long llround##suffix(T x) { return round(x); }                                      \
    inline void sincos##suffix(T x, T* sine, T* cosine) { *sine = sin(x), *cosine = cos(x); }       \
    inline void sincospi##suffix(T x, T* sine, T* cosine) { *sine = sinpi(x), *cosine = cospi(x); }
SHIM_FOR_FLOAT(float, f) SHIM_FOR_FLOAT(float, ) SHIM_FOR_FLOAT(double, )

#define SHIM_FOR_EACH_FLOAT(T)                                                       \
    inline bool isnan(T x) { return x != x; }                                        \
    inline bool isinf(T x) { return __builtin_isinf(x); }                            \
    inline bool isfinite(T x) { return __builtin_isfinite(x); }                      \
    inline bool signbit(T x) { return __builtin_signbit(x); }                        \
    inline T abs(T x) { return fabs(x); }                                            \
    inline T min(T a, T b) { return fmin(a, b); }                                    \
    inline T max(T a, T b) { return fmax(a, b); }
SHIM_FOR_EACH_FLOAT(float) SHIM_FOR_EACH_FLOAT(double)

// Where the types differ, the result has the second one named here.
#define SHIM_MIXED(A, B)                                                             \
    inline B min(A a, B b) { return min((B)a, b); }                                  \
    inline B min(B a, A b) { return min(a, (B)b); }                                  \
    inline B max(A a, B b) { return max((B)a, b); }                                  \
    inline B max(B a, A b) { return max(a, (B)b); }
#define SHIM_ORDERED(T, prefix)                                                      \
    inline T prefix##min(T a, T b) { return b < a ? b : a; }                         \
    inline T prefix##max(T a, T b) { return a < b ? b : a; }
#define SHIM_FOR_INTEGER(T)                                                          \
    SHIM_ORDERED(T, ) SHIM_ORDERED(unsigned T, ) SHIM_MIXED(T, unsigned T)           \
    inline T abs(T x) { return x < 0 ? -x : x; }
SHIM_FOR_INTEGER(int) SHIM_FOR_INTEGER(long) SHIM_FOR_INTEGER(long long) SHIM_MIXED(float, double)
SHIM_ORDERED(uint, u) SHIM_ORDERED(long long, ll) SHIM_ORDERED(unsigned long long, ull)
inline long labs(long x) { return abs(x); }
inline long long llabs(long long x) { return abs(x); }
