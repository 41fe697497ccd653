// cuComplex.h for floats.
#pragma once

typedef float2 cuFloatComplex, cuComplex;

inline float2 make_cuFloatComplex(float real, float imaginary) { return {real, imaginary}; }
inline float2 make_cuComplex(float real, float imaginary) { return {real, imaginary}; }
inline float cuCrealf(float2 z) { return z.x; }
inline float cuCimagf(float2 z) { return z.y; }
inline float cuCabsf(float2 z) { return hypotf(z.x, z.y); }
inline float2 cuConjf(float2 z) { return {z.x, -z.y}; }
inline float2 cuCaddf(float2 p, float2 q) { return {p.x + q.x, p.y + q.y}; }
inline float2 cuCsubf(float2 p, float2 q) { return {p.x - q.x, p.y - q.y}; }
inline float2 cuCmulf(float2 p, float2 q) { return {p.x * q.x - p.y * q.y, p.x * q.y + p.y * q.x}; }
inline float2 cuCdivf(float2 p, float2 q) {
    double x = q.x, y = q.y, squares = x * x + y * y;
    return {float((p.x * x + p.y * y) / squares), float((p.y * x - p.x * y) / squares)};
}
