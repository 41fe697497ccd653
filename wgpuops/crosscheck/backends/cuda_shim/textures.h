// Texture and surface objects of one level, after the programming guide's appendix on fetching.
#pragma once
#include "intrinsics.h"

typedef unsigned long long cudaTextureObject_t, cudaSurfaceObject_t;
enum cudaSurfaceBoundaryMode { cudaBoundaryModeZero, cudaBoundaryModeClamp, cudaBoundaryModeTrap };
enum cudaTextureReadMode { cudaReadModeElementType, cudaReadModeNormalizedFloat };

namespace shim {

// An object's handle is the address of one of these.
struct Texture {
    enum { WRAP, CLAMP, MIRROR, BORDER };
    char* texels;
    long size[3], address[3], is_linear, is_normalized;

    template <class T> T* at(long x, long y, long z) const {
        bool is_inside = 0 <= x && x < size[0] && 0 <= y && y < size[1] && 0 <= z && z < size[2];
        return is_inside ? (T*)texels + (z * size[1] + y) * size[0] + x : nullptr;
    }

    // Only normalised coordinates wrap or mirror; others are clamped instead.
    long addressed(long i, int axis) const {
        long n = size[axis], mode = address[axis], turn = (i % (2 * n) + 2 * n) % (2 * n);
        if (mode == BORDER) return i;
        if (mode == CLAMP || !is_normalized) return std::clamp(i, 0l, n - 1);
        return turn < n ? turn : mode == WRAP ? turn - n : 2 * n - 1 - turn;
    }

    // The axis after the coordinates holds layers.
    template <class T, int AXES> T sample(const float (&place)[AXES], long layer = 0) const {
        long first[3] = {}, corners = is_linear ? 1 << AXES : 1;
        double past[3] = {}, sums[4] = {};
        for (int axis = 0; axis < AXES; axis++) {
            double x = (is_normalized ? place[axis] * size[axis] : place[axis]) - 0.5 * is_linear;
            first[axis] = saturated<int>(floor(x));
            past[axis] = round((x - floor(x)) * 256) / 256;
        }
        T texel = {};
        for (int corner = 0; corner < corners; corner++) {
            long index[3];
            double weight = 1;
            for (int axis = 0; axis < 3; axis++) {
                bool is_next = corner >> axis & 1;
                index[axis] = axis < AXES ? addressed(first[axis] + is_next, axis) : std::clamp(layer, 0l, size[axis] - 1);
                weight *= is_next ? past[axis] : 1 - past[axis];
            }
            T* found = at<T>(index[0], index[1], index[2]);
            if (!is_linear) return found ? *found : texel;
            for (uint i = 0; found && weight && i < sizeof(T) / 4; i++) sums[i] += weight * ((float*)found)[i];
        }
        for (uint i = 0; i < sizeof(T) / 4; i++) ((float*)&texel)[i] = sums[i];
        return texel;
    }

    // `x` counts bytes.
    template <class T> T* on_surface(long x, long y, long z, cudaSurfaceBoundaryMode mode) const {
        x = x < 0 ? -1 : x / long(sizeof(T));
        if (mode == cudaBoundaryModeClamp)
            return at<T>(std::clamp(x, 0l, size[0] - 1), std::clamp(y, 0l, size[1] - 1), std::clamp(z, 0l, size[2] - 1));
        if (mode == cudaBoundaryModeTrap && !at<T>(x, y, z)) __builtin_trap();
        return at<T>(x, y, z);
    }
};

inline const Texture& texture(cudaTextureObject_t handle) { return *(const Texture*)handle; }

}  // namespace shim

#define SHIM_LIST(...) __VA_ARGS__
#define SHIM_READ(name, parameters, arguments, ...)                                                         \
    template <class T> T name(cudaTextureObject_t handle, SHIM_LIST parameters) { __VA_ARGS__; }            \
    template <class T> void name(T* texel, cudaTextureObject_t handle, SHIM_LIST parameters) { *texel = name<T>(handle, SHIM_LIST arguments); }
SHIM_READ(tex1Dfetch, (int i), (i), T* texel = shim::texture(handle).at<T>(i, 0, 0); return texel ? *texel : T{})
SHIM_READ(tex1D, (float x), (x), return shim::texture(handle).sample<T>({x}))
SHIM_READ(tex2D, (float x, float y), (x, y), return shim::texture(handle).sample<T>({x, y}))
SHIM_READ(tex3D, (float x, float y, float z), (x, y, z), return shim::texture(handle).sample<T>({x, y, z}))
SHIM_READ(tex1DLayered, (float x, int layer), (x, layer), return shim::texture(handle).sample<T>({x}, layer))
SHIM_READ(tex2DLayered, (float x, float y, int layer), (x, y, layer), return shim::texture(handle).sample<T>({x, y}, layer))

#define SHIM_SURFACE(axes, place, parameters, ...)                                                          \
    SHIM_READ(surf##axes##read, (SHIM_LIST parameters, cudaSurfaceBoundaryMode mode = cudaBoundaryModeTrap), (__VA_ARGS__, mode), \
              T* texel = shim::texture(handle).on_surface<T>(SHIM_LIST place, mode); return texel ? *texel : T{}) \
    template <class T> void surf##axes##write(T value, cudaSurfaceObject_t handle, SHIM_LIST parameters,    \
                                              cudaSurfaceBoundaryMode mode = cudaBoundaryModeTrap) {        \
        if (T* texel = shim::texture(handle).on_surface<T>(SHIM_LIST place, mode)) *texel = value;          \
    }
SHIM_SURFACE(1D, (x, 0, 0), (int x), x)
SHIM_SURFACE(2D, (x, y, 0), (int x, int y), x, y)
SHIM_SURFACE(2DLayered, (x, y, layer), (int x, int y, int layer), x, y, layer)
SHIM_SURFACE(3D, (x, y, z), (int x, int y, int z), x, y, z)
