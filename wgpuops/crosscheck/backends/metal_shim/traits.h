// Metal's type traits and numeric limits. Libraries add to this namespace what it lacks, such as void_t, so it must
// lack the same here.
#pragma once
#include "scalars.h"

namespace metal {

template <class T, T V> struct integral_constant {
    static constexpr T value = V;
    using value_type = T;
    using type = integral_constant;
    constexpr operator T() const { return V; }
    constexpr T operator()() const { return V; }
};
template <bool B> using bool_constant = integral_constant<bool, B>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;

template <bool B, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> { using type = T; };
template <bool B, class T = void> using enable_if_t = typename enable_if<B, T>::type;
template <bool B, class T, class F> struct conditional { using type = T; };
template <class T, class F> struct conditional<false, T, F> { using type = F; };
template <bool B, class T, class F> using conditional_t = typename conditional<B, T, F>::type;
template <class T> T&& declval();

#define SHIM_TRANSFORM(name, ...)                           \
    template <class T> struct name { using type = __VA_ARGS__; }; \
    template <class T> using name##_t = typename name<T>::type;
#define SHIM_EXCEPT(name, pattern, result) template <class T> struct name<pattern> { using type = result; };
SHIM_TRANSFORM(remove_const, T) SHIM_EXCEPT(remove_const, const T, T)
SHIM_TRANSFORM(remove_volatile, T) SHIM_EXCEPT(remove_volatile, volatile T, T)
SHIM_TRANSFORM(remove_cv, remove_const_t<remove_volatile_t<T>>)
SHIM_TRANSFORM(remove_reference, T) SHIM_EXCEPT(remove_reference, T&, T) SHIM_EXCEPT(remove_reference, T&&, T)
SHIM_TRANSFORM(remove_pointer, T) SHIM_EXCEPT(remove_pointer, T*, T) SHIM_EXCEPT(remove_pointer, T* const, T)
SHIM_TRANSFORM(remove_extent, T) SHIM_EXCEPT(remove_extent, T[], T)
template <class T, size_t N> struct remove_extent<T[N]> { using type = T; };
SHIM_TRANSFORM(remove_addrspace, T)
SHIM_TRANSFORM(add_const, const T) SHIM_TRANSFORM(add_volatile, volatile T) SHIM_TRANSFORM(add_cv, const volatile T)
SHIM_TRANSFORM(underlying_type, __underlying_type(T))
namespace shim {
template <class T> T by_value(T);
template <class T, class A, class B, class C, class D>
using of_size = conditional_t<sizeof(T) == 1, A, conditional_t<sizeof(T) == 2, B, conditional_t<sizeof(T) == 4, C, D>>>;
}  // namespace shim
SHIM_TRANSFORM(decay, decltype(shim::by_value(declval<T>())))
SHIM_TRANSFORM(make_signed, shim::of_size<T, char, short, int, long>)
SHIM_TRANSFORM(make_unsigned, shim::of_size<T, uchar, ushort, uint, ulong>)

#define SHIM_PROPERTY(name, ...)                                   \
    template <class T> struct name : bool_constant<(__VA_ARGS__)> {}; \
    template <class T> constexpr bool name##_v = name<T>::value;
SHIM_PROPERTY(is_void, __is_void(T)) SHIM_PROPERTY(is_integral, __is_integral(T))
SHIM_PROPERTY(is_floating_point, __is_floating_point(T) || shim::Bfloat<T>)
SHIM_PROPERTY(is_arithmetic, __is_arithmetic(T) || shim::Bfloat<T>)
SHIM_PROPERTY(is_scalar, __is_scalar(T) || shim::Bfloat<T>)
SHIM_PROPERTY(is_signed, is_arithmetic_v<T> && !__is_unsigned(T)) SHIM_PROPERTY(is_unsigned, __is_unsigned(T))
SHIM_PROPERTY(is_enum, __is_enum(T)) SHIM_PROPERTY(is_union, __is_union(T)) SHIM_PROPERTY(is_array, __is_array(T))
SHIM_PROPERTY(is_pointer, __is_pointer(T)) SHIM_PROPERTY(is_reference, __is_reference(T))
SHIM_PROPERTY(is_const, __is_const(T)) SHIM_PROPERTY(is_volatile, __is_volatile(T))
SHIM_PROPERTY(negation, !T::value)

#define SHIM_RELATION(name, builtin)                                             \
    template <class A, class B> struct name : bool_constant<builtin(A, B)> {}; \
    template <class A, class B> constexpr bool name##_v = name<A, B>::value;
SHIM_RELATION(is_same, __is_same) SHIM_RELATION(is_base_of, __is_base_of)
SHIM_RELATION(is_convertible, __is_convertible_to) SHIM_RELATION(is_assignable, __is_assignable)

#define SHIM_VARIADIC(name, ...)                                       \
    template <class... T> struct name : bool_constant<(__VA_ARGS__)> {}; \
    template <class... T> constexpr bool name##_v = name<T...>::value;
SHIM_VARIADIC(conjunction, T::value && ...) SHIM_VARIADIC(_conjunction, T::value && ...)
SHIM_VARIADIC(disjunction, T::value || ...) SHIM_VARIADIC(_disjunction, T::value || ...)
template <class T, class... A> struct is_constructible : bool_constant<__is_constructible(T, A...)> {};
template <class T, class... A> constexpr bool is_constructible_v = is_constructible<T, A...>::value;

namespace shim {

template <class T> constexpr int bits = 8 * sizeof(T);
constexpr float power_of_two(int exponent) {
    return __builtin_bit_cast(float, exponent < -126 ? 1 << (exponent + 149) : (exponent + 127) << 23);
}

template <class T, int Digits, int MaxExponent> struct float_limits {
    static constexpr bool is_specialized = true, is_signed = true, is_integer = false, is_exact = false;
    static constexpr bool has_infinity = true, has_quiet_NaN = true;
    static constexpr int radix = 2, digits = Digits, max_exponent = MaxExponent, min_exponent = 3 - MaxExponent;
    static constexpr T epsilon() { return T(power_of_two(1 - digits)); }
    static constexpr T min() { return T(power_of_two(min_exponent - 1)); }
    static constexpr T denorm_min() { return T(power_of_two(min_exponent - digits)); }
    static constexpr T max() { return T((2 - power_of_two(1 - digits)) * power_of_two(max_exponent - 1)); }
    static constexpr T lowest() { return -max(); }
    static constexpr T round_error() { return T(0.5f); }
    static constexpr T infinity() { return T(__builtin_inff()); }
    static constexpr T quiet_NaN() { return T(__builtin_nanf("")); }
};

}  // namespace shim

template <class T> struct numeric_limits {
    static constexpr bool is_specialized = is_integral_v<T>, is_integer = is_specialized, is_exact = is_specialized;
    static constexpr bool is_signed = is_signed_v<T>, has_infinity = false, has_quiet_NaN = false;
    static constexpr int radix = 2, digits = is_same_v<T, bool> ? 1 : shim::bits<T> - is_signed;
    static constexpr T max() { if constexpr (is_integer) return T(~0ul >> (64 - digits)); else return T(); }
    static constexpr T min() { if constexpr (is_signed) return T(~max()); else return T(); }
    static constexpr T lowest() { return min(); }
    static constexpr T epsilon() { return T(); }
    static constexpr T infinity() { return T(); }
    static constexpr T quiet_NaN() { return T(); }
};
template <class T> struct numeric_limits<const T> : numeric_limits<T> {};
template <> struct numeric_limits<float> : shim::float_limits<float, 24, 128> {};
template <> struct numeric_limits<half> : shim::float_limits<half, 11, 16> {};
template <> struct numeric_limits<bfloat> : shim::float_limits<bfloat, 8, 128> {};

}  // namespace metal
