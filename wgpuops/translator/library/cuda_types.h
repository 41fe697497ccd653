// CUDA's types. A program sees only the namespace `cuda_api`, in which `::name` reaches the shared library.

namespace cuda_api {

// They are plain structs, with no operators, so a program may define its own.
#define VECTORS(name, S, held) \
    struct name##1 { S x; }; \
    struct held alignas(2 * sizeof(S)) name##2 { S x, y; }; \
    struct name##3 { S x, y, z; }; \
    struct held alignas(sizeof(S) == 8 ? 16 : 4 * sizeof(S)) name##4 { S x, y, z, w; }; \
    inline name##1 make_##name##1(S x) { return {x}; } \
    inline name##2 make_##name##2(S x, S y) { return {x, y}; } \
    inline name##3 make_##name##3(S x, S y, S z) { return {x, y, z}; } \
    inline name##4 make_##name##4(S x, S y, S z, S w) { return {x, y, z, w}; }
VECTORS(char, signed char, [[vector]]) VECTORS(uchar, uchar, [[vector]])
VECTORS(short, short, [[vector]]) VECTORS(ushort, ushort, [[vector]])
VECTORS(int, int, [[vector]]) VECTORS(uint, uint, [[vector]]) VECTORS(float, float, [[vector]])
VECTORS(long, long, ) VECTORS(ulong, ulong, ) VECTORS(longlong, long long, ) VECTORS(ulonglong, unsigned long long, )

struct dim3 {
    uint x, y, z;
    dim3(uint x = 1, uint y = 1, uint z = 1) : x(x), y(y), z(z) {}
    dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
    inline operator uint3() const { return {x, y, z}; }
};

struct cudaExtent { size_t width, height, depth; };
struct cudaPitchedPtr { void *ptr; size_t pitch, xsize, ysize; };

struct [[vector]] alignas(4) half2 { half x, y; };
struct [[vector]] alignas(4) nv_bfloat162 { bfloat x, y; };
typedef half2 __half2;
typedef half2 __nv_half2;
typedef nv_bfloat162 __nv_bfloat162;
struct alignas(2) __half_raw {
    ushort x;
    inline operator half() const { return as_type<half>(x); }
};
struct alignas(2) __nv_bfloat16_raw {
    ushort x;
    inline operator bfloat() const { return as_type<bfloat>(x); }
};

namespace std {
#define IS_CLASS_FLOAT(X) (__is_floating_point(X) && sizeof(X) == 2)
#include "type_traits.h"
template <class X> using remove_cvref_t = remove_cv_t<remove_reference_t<X>>;
template <class X> struct remove_pointer { using type = X; };
template <class X> struct remove_pointer<X *> { using type = X; };
template <class X> using remove_pointer_t = typename remove_pointer<X>::type;
template <class X> struct decay { using type = remove_cvref_t<X>; };
template <class X, ulong N> struct decay<X[N]> { using type = X *; };
template <class X> using decay_t = typename decay<remove_reference_t<X>>::type;
template <class... X> using void_t = void;
template <class X> inline X move(X x) { return x; }
template <class X, ulong N> struct array {
    X elements[N];
    inline X &operator[](uint i) { return elements[i]; }
    static inline ulong size() { return N; }
};
template <class X> void swap(X &a, X &b) {
    X kept = a;
    a = b;
    b = kept;
}
}

namespace cuda {
namespace std = cuda_api::std;
}

}
