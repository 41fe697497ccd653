// Metal's scalars in C++. No system header is included, so a kernel may use any name.
#pragma once

typedef unsigned char uchar, uint8_t;
typedef unsigned short ushort, uint16_t;
typedef unsigned int uint, uint32_t;
typedef unsigned long ulong, uint64_t, size_t, uintptr_t;
typedef char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t, ptrdiff_t, intptr_t;
typedef _Float16 half;
struct bfloat;

namespace metal::shim {

template <class T> concept Native = __is_arithmetic(T) || __is_enum(T);
template <class T> concept Bfloat = __is_same(const volatile T, const volatile bfloat);
template <class T> concept Number = Native<T> || Bfloat<T>;

}  // namespace metal::shim

// As in Metal, float and half become bfloat only by a cast. So that `c ? x : 0` has one meaning, as it has there,
// bfloat becomes int only by a cast too.
struct bfloat {
    ushort bits;

    bfloat() = default;
    template <metal::shim::Native U> constexpr explicit(__is_floating_point(U)) bfloat(U value) : bits(rounded(value)) {}
    template <metal::shim::Native U> constexpr explicit(__is_same(U, half) || __is_same(U, int)) operator U() const {
        return U(__builtin_bit_cast(float, uint(bits) << 16));
    }
    constexpr bfloat operator+() const { return *this; }
    constexpr bfloat operator-() const { return __builtin_bit_cast(bfloat, ushort(bits ^ 0x8000)); }

  private:
    // An integer goes to float by rounding to odd, so that it is rounded to nearest only once.
    template <class U> static constexpr ushort rounded(U value) {
        float near = float(value);
        uint word = __builtin_bit_cast(uint, near);
        if (near != near) return word >> 16 | 0x40;
        if constexpr (__is_integral(U))
            if (__int128 excess = __int128(near) - value) word = (word - ((excess > 0) == (near > 0))) | 1;
        return (word + 0x7fff + (word >> 16 & 1)) >> 16;
    }
};

namespace metal::shim {

template <class A, class B> concept WithBfloat = Number<A> && Number<B> && (Bfloat<A> || Bfloat<B>);
// The usual arithmetic conversions: bfloat ranks above the integers and below float.
template <class A, class B> constexpr auto beside(A value, B) {
    if constexpr (__is_floating_point(A) || __is_floating_point(B)) return float(value); else return bfloat(value);
}

}  // namespace metal::shim

#define SHIM_BFLOAT_OPERATOR(op, Result)                                                                    \
    template <class A, class B> requires metal::shim::WithBfloat<A, B> constexpr auto operator op(A a, B b) { \
        return Result(float(metal::shim::beside(a, b)) op float(metal::shim::beside(b, a)));                \
    }
#define SHIM_BFLOAT_ARITHMETIC(op)                                                                          \
    SHIM_BFLOAT_OPERATOR(op, decltype(metal::shim::beside(a, b)))                                           \
    template <class A, class B> requires metal::shim::WithBfloat<A, B> constexpr A& operator op##=(A& a, B b) { \
        return a = A(a op b);                                                                               \
    }
SHIM_BFLOAT_ARITHMETIC(+) SHIM_BFLOAT_ARITHMETIC(-) SHIM_BFLOAT_ARITHMETIC(*) SHIM_BFLOAT_ARITHMETIC(/)
SHIM_BFLOAT_OPERATOR(==, bool) SHIM_BFLOAT_OPERATOR(!=, bool) SHIM_BFLOAT_OPERATOR(<, bool)
SHIM_BFLOAT_OPERATOR(<=, bool) SHIM_BFLOAT_OPERATOR(>, bool) SHIM_BFLOAT_OPERATOR(>=, bool)
constexpr bfloat& operator++(bfloat& x) { return x += 1; }
constexpr bfloat& operator--(bfloat& x) { return x -= 1; }
constexpr bfloat operator++(bfloat& x, int) { bfloat before = x; ++x; return before; }
constexpr bfloat operator--(bfloat& x, int) { bfloat before = x; --x; return before; }

template <class To, class From> constexpr To as_type(From value) {
    static_assert(sizeof(To) == sizeof(From), "as_type needs types of one size");
    return __builtin_bit_cast(To, value);
}
