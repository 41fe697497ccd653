// CUDA's texture and surface objects, each a buffer of texels. `__size` gives the width, height and depth, then bits:
// one for linear filtering, one for normalised coordinates, and two for each axis's addressing.

// Where a texel's index lies once clamped (0), wrapped (2) or mirrored (3), or -1 for the border (1).
int addressed_texel(int i, int size, int mode) {
    if (i >= 0 && i < size) return i;
    if (mode < 2) return mode == 1 ? -1 : clamp(i, 0, size - 1);
    int turned = modulo(i, (mode - 1) * size);
    return turned < size ? turned : 2 * size - 1 - turned;
}
template <class X, int D, class G> X texel_at(G image, int3 at) {
    int4 size = __size(image);
    int x = addressed_texel(at.x, size.x, size.w >> 2 & 3);
    int y = D > 1 ? addressed_texel(at.y, size.y, size.w >> 4 & 3) : 0;
    int z = D > 2 ? addressed_texel(at.z, size.z, size.w >> 6 & 3) : 0;
    if ((x | y | z) < 0) return X();
    return __texture<X, D>(image)[(z * size.y + y) * size.x + x];
}
// Filters along the first N of its D axes. The hardware keeps eight bits of each weight.
template <class X, int D, int N, class G> X sample_texture(G image, float3 at) {
    int4 size = __size(image);
    if (size.w & 2) at *= float3(size.x, N > 1 ? size.y : 1, N > 2 ? size.z : 1);
    at = clamp(at, -0x1p30f, 0x1p30f);
    if (N < D) at[N] = clamp(at[N], 0.0f, float(size[N] - 1));
    if constexpr (__is_same(X, float) || __is_same(X, cuda_api::float2) || __is_same(X, cuda_api::float4)) {
        if (size.w & 1) {
            typedef vec<float, sizeof(X) / 4> Lanes;
            float3 from = at - float3(0.5f, N > 1 ? 0.5f : 0.0f, N > 2 ? 0.5f : 0.0f);
            float3 share = floor((from - floor(from)) * 256.0f + 0.5f) / 256.0f;
            Lanes sum = 0.0f;
            for (int corner = 0; corner < 1 << N; corner++) {
                int3 step = int3(corner, corner >> 1, corner >> 2) & 1;
                float3 weights = select(1.0f - share, share, step != 0);
                float weight = weights.x * weights.y * weights.z;
                if (weight > 0.0f) sum += weight * as_type<Lanes>(texel_at<X, D>(image, int3(floor(from)) + step));
            }
            return as_type<X>(sum);
        }
    }
    return texel_at<X, D>(image, int3(floor(at)));
}
// A surface's x counts bytes. Outside it, mode 1 clamps; otherwise a read gives zero and a write is dropped.
template <class X, class G> int surface_index(G surface, int3 at, int mode) {
    int3 size = __size(surface).xyz;
    at.x = at.x < 0 ? -1 : at.x / int(sizeof(X));
    if (mode == 1) at = clamp(at, int3(0), size - 1);
    return all(at >= 0 && at < size) ? (at.z * size.y + at.y) * size.x + at.x : -1;
}

namespace cuda_api {

template <class X, class G> inline X tex1Dfetch(G image, uint i) {
    return i < uint(__size(image).x) ? __texture<X, 1>(image)[i] : X();
}
#define SAMPLED(D, N, ...) sample_texture<X, D, N>(image, vec<float, 3>(__VA_ARGS__))
template <class X, class G> inline X tex1D(G image, float x) { return SAMPLED(1, 1, x, 0, 0); }
template <class X, class G> inline X tex2D(G image, float x, float y) { return SAMPLED(2, 2, x, y, 0); }
template <class X, class G> inline X tex3D(G image, float x, float y, float z) { return SAMPLED(3, 3, x, y, z); }
template <class X, class G> inline X tex1DLayered(G image, float x, int layer) { return SAMPLED(2, 1, x, layer, 0); }
template <class X, class G> inline X tex2DLayered(G image, float x, float y, int layer) { return SAMPLED(3, 2, x, y, layer); }

// Before CUDA 12, a texture could be a global variable whose type says what its texels are.
enum cudaTextureReadMode { cudaReadModeElementType, cudaReadModeNormalizedFloat };
enum { cudaTextureType1D = 1, cudaTextureType2D, cudaTextureType3D };
template <class X, int D> struct texture_reference {};
template <class X> struct as_floats { using type = std::conditional_t<sizeof(X) == 2 * sizeof(X().x), float2, float4>; };
template <class X> struct as_float { using type = float; };
template <class X, int D = 1, int Mode = 0> using texture = texture_reference<
    std::conditional_t<Mode == 0, X, typename std::conditional_t<__is_class(X), as_floats<X>, as_float<X>>::type>, D>;
#define TEXEL decltype(__texel(named))
template <class G> inline auto tex1Dfetch(G named, uint i) { return tex1Dfetch<TEXEL>(named, i); }
template <class G> inline auto tex1D(G named, float x) { return tex1D<TEXEL>(named, x); }
template <class G> inline auto tex2D(G named, float x, float y) { return tex2D<TEXEL>(named, x, y); }
template <class G> inline auto tex3D(G named, float x, float y, float z) { return tex3D<TEXEL>(named, x, y, z); }

enum cudaSurfaceBoundaryMode { cudaBoundaryModeZero, cudaBoundaryModeClamp, cudaBoundaryModeTrap };
#define SURFACE(kind, D, at, ...) \
    template <class X, class G> inline X surf##kind##read(G surface, __VA_ARGS__, int mode = 2) { \
        int i = surface_index<X>(surface, vec<int, 3> at, mode); \
        return i < 0 ? X() : __texture<X, D>(surface)[i]; \
    } \
    template <class X, class G> inline void surf##kind##read(X *texel, G surface, __VA_ARGS__, int mode = 2) { \
        int i = surface_index<X>(surface, vec<int, 3> at, mode); \
        *texel = i < 0 ? X() : __texture<X, D>(surface)[i]; \
    } \
    template <class X, class G> inline void surf##kind##write(X texel, G surface, __VA_ARGS__, int mode = 2) { \
        int i = surface_index<X>(surface, vec<int, 3> at, mode); \
        if (i >= 0) __texture<X, D>(surface)[i] = texel; \
    }
SURFACE(1D, 1, (x, 0, 0), int x) SURFACE(2D, 2, (x, y, 0), int x, int y) SURFACE(3D, 3, (x, y, z), int x, int y, int z)
SURFACE(1DLayered, 2, (x, layer, 0), int x, int layer) SURFACE(2DLayered, 3, (x, y, layer), int x, int y, int layer)

}
