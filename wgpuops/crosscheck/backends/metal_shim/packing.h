// Metal's functions that pack normalised colours into a word, and unpack them.
#pragma once
#include "maths.h"

namespace metal {
namespace shim {

// The first lane takes the lowest bits.
template <bool Signed, int... Widths> struct Format {
    static constexpr int count = sizeof...(Widths), widths[] = {Widths...};
    static constexpr float top(int i) { return (1 << (widths[i] - Signed)) - 1; }

    template <class T> static uint pack(vec<T, count> colour) {
        uint word = 0;
        for (int i = 0, at = 0; i < count; at += widths[i++]) {
            float value = isnan(colour[i]) ? 0 : clamp(float(colour[i]), -float(Signed), 1.0f);
            word = insert_bits(word, uint(int(rint(value * top(i)))), at, widths[i]);
        }
        return word;
    }
    template <class T> static vec<T, count> unpack(uint word) {
        vec<T, count> colour;
        for (int i = 0, at = 0; i < count; at += widths[i++])
            colour[i] = max(extract_bits(conditional_t<Signed, int, uint>(word), at, widths[i]) / top(i), -1.0f);
        return colour;
    }
};

template <class V> V to_srgb(V colour) {
    for (int i = 0; i < 3; i++)
        colour[i] = colour[i] < 0.0031308f ? 12.92f * colour[i] : 1.055f * __builtin_powf(colour[i], 1 / 2.4f) - 0.055f;
    return colour;
}
template <class V> V from_srgb(V colour) {
    for (int i = 0; i < 3; i++)
        colour[i] = colour[i] <= 0.04045f ? colour[i] / 12.92f : __builtin_powf((colour[i] + 0.055f) / 1.055f, 2.4f);
    return colour;
}

}  // namespace shim

// These are templates only so that a kernel that does not call them does not wait for them to compile.
#define SHIM_PACKING(T, name, Word, N, ...)                                                                  \
    template <class V> Word pack_##T##_to_##name(V x) { return shim::Format<__VA_ARGS__>::pack(vec<shim::element_t<V>, N>(x)); } \
    template <class U = T> vec<U, N> unpack_##name##_to_##T(Word x) { return shim::Format<__VA_ARGS__>::unpack<U>(x); }
#define SHIM_PACKINGS(T)                                                                                     \
    SHIM_PACKING(T, unorm4x8, uint, 4, false, 8, 8, 8, 8) SHIM_PACKING(T, snorm4x8, uint, 4, true, 8, 8, 8, 8) \
    SHIM_PACKING(T, unorm2x16, uint, 2, false, 16, 16) SHIM_PACKING(T, snorm2x16, uint, 2, true, 16, 16)     \
    SHIM_PACKING(T, unorm10a2, uint, 4, false, 10, 10, 10, 2) SHIM_PACKING(T, unorm565, ushort, 3, false, 5, 6, 5) \
    template <class U = float> uint pack_##T##_to_srgb_unorm4x8(T##4 x) { return pack_float_to_unorm4x8(shim::to_srgb(vec<U, 4>(x))); } \
    template <class U = float> T##4 unpack_unorm4x8_srgb_to_##T(uint x) { return T##4(shim::from_srgb(unpack_unorm4x8_to_float<U>(x))); }
SHIM_PACKINGS(float) SHIM_PACKINGS(half)

}  // namespace metal
