// CUDA's vector types, which are plain structs with no operators.
#pragma once
#include "traits.h"

#define SHIM_VECTORS(name, T)                                                             \
    struct name##1 { T x; };                                                              \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                    \
    struct name##3 { T x, y, z; };                                                        \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };         \
    inline name##1 make_##name##1(T x) { return {x}; }                                    \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }                            \
    inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                    \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
SHIM_VECTORS(char, signed char) SHIM_VECTORS(uchar, unsigned char) SHIM_VECTORS(short, short) SHIM_VECTORS(ushort, ushort)
SHIM_VECTORS(int, int) SHIM_VECTORS(uint, uint) SHIM_VECTORS(long, long) SHIM_VECTORS(ulong, ulong)
SHIM_VECTORS(longlong, long long) SHIM_VECTORS(ulonglong, unsigned long long)
SHIM_VECTORS(float, float) SHIM_VECTORS(double, double)

struct cudaExtent { size_t width, height, depth; };
struct cudaPitchedPtr { void* ptr; size_t pitch, xsize, ysize; };

struct dim3 {
    uint x, y, z;
    constexpr dim3(uint x = 1, uint y = 1, uint z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
};
