// Metal's own functions and types.

inline uint3 attribute_thread_position_in_grid() { return __global_id(); }
inline uint3 attribute_thread_position_in_threadgroup() { return __local_id(); }
inline uint3 attribute_threadgroup_position_in_grid() { return __group_id(); }
inline uint3 attribute_threads_per_threadgroup() { return __group_size(); }
inline uint3 attribute_dispatch_threads_per_threadgroup() { return __group_size(); }
inline uint3 attribute_threadgroups_per_grid() { return __group_count(); }
inline uint3 attribute_threads_per_grid() { return grid_size(); }
inline uint attribute_thread_index_in_threadgroup() { return __local_index(); }
inline uint attribute_thread_index_in_simdgroup() { return subgroup_lane(); }
inline uint attribute_simdgroup_index_in_threadgroup() { return subgroup_index(); }
inline uint attribute_simdgroups_per_threadgroup() { return subgroup_count(); }
inline uint attribute_threads_per_simdgroup() { return __subgroup_size(); }
inline uint attribute_thread_execution_width() { return __subgroup_size(); }

enum class mem_flags { mem_none = 0, mem_device = 1, mem_threadgroup = 2, mem_texture = 4 };
inline void threadgroup_barrier(int flags) { __barrier(flags & 5); }
inline void simdgroup_barrier(int flags) { __subgroup_barrier(flags & 5); }

template <class S> struct numeric_limits {
    static inline S max() { return __is_float<S>() ? S(sizeof(S) == 2 ? MAXHALF : MAXFLOAT) : highest<S>(); }
    static inline S lowest() { return __is_float<S>() ? S(-max()) : S(~highest<S>()); }
    static inline S min() { return __is_float<S>() ? S(sizeof(S) == 2 ? HALF_MIN : FLT_MIN) : lowest(); }
    static inline S epsilon() { return S(sizeof(S) == 2 ? HALF_EPSILON : FLT_EPSILON); }
    static inline S infinity() { return S(INFINITY); }
    static inline S quiet_NaN() { return S(NAN); }
};
template <bool C, class R = void> struct enable_if {};
template <class R> struct enable_if<true, R> { using type = R; };
template <bool C, class R = void> using enable_if_t = typename enable_if<C, R>::type;
template <bool C, class X, class Y> struct conditional { using type = Y; };
template <class X, class Y> struct conditional<true, X, Y> { using type = X; };
template <bool C, class X, class Y> using conditional_t = typename conditional<C, X, Y>::type;
template <class X, class Y> struct is_same { static constexpr bool value = false; };
template <class X> struct is_same<X, X> { static constexpr bool value = true; };
template <class X, class Y> constexpr bool is_same_v = is_same<X, Y>::value;
template <class X> constexpr bool is_floating_point_v = __is_float<X>();
template <class X> constexpr bool is_integral_v = !__is_float<X>();
template <class X> constexpr bool is_signed_v = X(-1) < X(0);

SAME1(isnan, is_nan)
SAME1(isinf, is_infinite)
SAME1(isfinite, is_finite)
SAME1(signbit, is_negative)
SAME2(mulhi, mul_hi)
SAME3(madhi, mad_hi)
SAME2(addsat, add_sat)
SAME2(subsat, sub_sat)
SAME3(extract_bits, extractBits)
INTEGERS inline I insert_bits(I x, I bits, uint offset, uint count) { return insertBits(x, bits, offset, count); }
INTEGERS inline I absdiff(I a, I b) { return max(a, b) - min(a, b); }
NUMBERS inline T min3(T a, T b, T c) { return min(min(a, b), c); }
NUMBERS inline T max3(T a, T b, T c) { return max(max(a, b), c); }
NUMBERS inline T median3(T a, T b, T c) { return max(min(a, b), min(max(a, b), c)); }
FLOATS inline F divide(F a, F b) { return a / b; }
FLOATS inline float length_squared(F x) { return dot(x, x); }
FLOATS inline float distance_squared(F a, F b) { return length_squared(a - b); }
template <class F, class E> inline F frexp(F x, E &exponent) { return frexp_into(x, exponent); }
template <class F, class W> inline F modf(F x, W &whole) { return modf_into(x, whole); }
template <class F, class W> F sincos(F x, W &cosine) {
    cosine = W(cos(x));
    return sin(x);
}
SAME1(pack_float_to_unorm4x8, pack4x8unorm)
SAME1(pack_float_to_snorm4x8, pack4x8snorm)
SAME1(pack_float_to_unorm2x16, pack2x16unorm)
SAME1(pack_float_to_snorm2x16, pack2x16snorm)
SAME1(unpack_unorm4x8_to_float, unpack4x8unorm)
SAME1(unpack_snorm4x8_to_float, unpack4x8snorm)
SAME1(unpack_unorm2x16_to_float, unpack2x16unorm)
SAME1(unpack_snorm2x16_to_float, unpack2x16snorm)

// Each option of a sampler holds the bits in which it differs from the default.
enum class access { read, write, read_write, sample };
enum class coord { normalized = 0, pixel = 1 };
enum class address { clamp_to_edge = 0, clamp_to_zero = 6, clamp_to_border = 6, repeat = 4, mirrored_repeat = 10 };
enum class filter { nearest = CLK_FILTER_NEAREST, linear = CLK_FILTER_LINEAR };
enum class mag_filter { nearest = CLK_FILTER_NEAREST, linear = CLK_FILTER_LINEAR };
enum class min_filter { nearest, linear = 0 };
enum class mip_filter { none, nearest = 0, linear = 0 };

#define LANE __scalar<G>
#define HELD decltype(__is_float<LANE>() ? 0.0f : LANE(-1) < 0 ? 0 : 0u)
template <class G, class C> inline vec<LANE, 4> texture_read(G image, C at, uint layer = 0) {
    return vec<LANE, 4>(__layered(image) ? read_plain<HELD>(image, int3(at, layer)) : read_plain<HELD>(image, at));
}
template <class G, class C> inline void texture_write(G image, vec<LANE, 4> value, C at, uint layer = 0) {
    write_plain<HELD>(image, __layered(image) ? int3(at, layer) : at, vec<HELD, 4>(value));
}
template <class G, class C> inline vec<LANE, 4> texture_sample(G image, sampler how, C at) {
    return vec<LANE, 4>(sample_texels<HELD>(image, how, __like<float, C>(at)));
}
template <class G> inline uint texture_get_width(G image) { return image_extent(image, 0); }
template <class G> inline uint texture_get_height(G image) { return image_extent(image, 1); }
template <class G> inline uint texture_get_depth(G image) { return image_extent(image, 2); }
template <class G> inline uint texture_get_array_size(G image) { return image_extent(image, 2); }

SAME1(simd_any, subgroup_any)
SAME1(simd_all, subgroup_all)
SAME1(simd_min, subgroup_min)
SAME1(simd_max, subgroup_max)
SAME1(simd_and, subgroup_and)
SAME1(simd_or, subgroup_or)
SAME1(simd_xor, subgroup_xor)
SAME1(simd_broadcast_first, subgroup_first)
SAME2(simd_broadcast, subgroup_shuffle)
SAME2(simd_shuffle, subgroup_shuffle)
SAME2(simd_shuffle_xor, subgroup_shuffle_xor)
SAME2(simd_shuffle_up, subgroup_shuffle_up)
SAME2(simd_shuffle_down, subgroup_shuffle_down)
SCANS(simd_sum, simd_prefix_inclusive_sum, simd_prefix_exclusive_sum, subgroup_add)
SCANS(simd_product, simd_prefix_inclusive_product, simd_prefix_exclusive_product, subgroup_multiply)
inline bool simd_is_first() { return subgroup_elect(); }
