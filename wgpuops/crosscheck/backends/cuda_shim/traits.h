// The parts of C++'s library that device code uses and that need no maths. Neither compiler is given the real one.
#pragma once

typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t, ushort;
typedef int int32_t;
typedef unsigned uint32_t, uint;
typedef long int64_t, ptrdiff_t, intptr_t, ssize_t;
typedef unsigned long uint64_t, size_t, uintptr_t, ulong;

namespace cooperative_groups {}

namespace std {

using ::int8_t, ::uint8_t, ::int16_t, ::uint16_t, ::int32_t, ::uint32_t, ::int64_t, ::uint64_t;
using ::size_t, ::ptrdiff_t, ::intptr_t, ::uintptr_t;
typedef decltype(nullptr) nullptr_t;

template <class T, T V> struct integral_constant {
    using value_type = T;
    using type = integral_constant;
    static constexpr T value = V;
    constexpr operator T() const { return V; }
    constexpr T operator()() const { return V; }
};
template <bool V> using bool_constant = integral_constant<bool, V>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;
template <class...> using void_t = void;
template <class T> T&& declval();

template <bool, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> { using type = T; };
template <bool V, class T = void> using enable_if_t = typename enable_if<V, T>::type;
template <bool, class A, class B> struct conditional { using type = A; };
template <class A, class B> struct conditional<false, A, B> { using type = B; };
template <bool V, class A, class B> using conditional_t = typename conditional<V, A, B>::type;

#define SHIM_CHANGE(name, ...)                                      \
    template <class T> struct name { using type = __VA_ARGS__; };   \
    template <class T> using name##_t = typename name<T>::type;
#define SHIM_REMOVE(name, ...) SHIM_CHANGE(name, T) template <class T> struct name<__VA_ARGS__> { using type = T; };
SHIM_REMOVE(remove_const, const T) SHIM_REMOVE(remove_volatile, volatile T) SHIM_REMOVE(remove_pointer, T*)
SHIM_REMOVE(remove_reference, T&)
template <class T> struct remove_reference<T&&> { using type = T; };
template <class T> struct remove_pointer<T* const> { using type = T; };
SHIM_CHANGE(remove_cv, remove_const_t<remove_volatile_t<T>>)
SHIM_CHANGE(decay, remove_cv_t<remove_reference_t<T>>)
SHIM_CHANGE(type_identity, T)
SHIM_CHANGE(underlying_type, __underlying_type(T))
#define SHIM_BY_SIZE(a, b, c, d) conditional_t<sizeof(T) == 1, a, conditional_t<sizeof(T) == 2, b, conditional_t<sizeof(T) == 4, c, d>>>
SHIM_CHANGE(make_signed, SHIM_BY_SIZE(int8_t, int16_t, int32_t, int64_t))
SHIM_CHANGE(make_unsigned, SHIM_BY_SIZE(uint8_t, uint16_t, uint32_t, uint64_t))

template <class A, class B> struct is_same : false_type {};
template <class A> struct is_same<A, A> : true_type {};
template <class A, class B> inline constexpr bool is_same_v = is_same<A, B>::value;
template <class T, class... Any> inline constexpr bool shim_is_one_of = (is_same_v<remove_cv_t<T>, Any> || ...);

#define SHIM_TEST(name, ...)                                        \
    template <class T> inline constexpr bool name##_v = __VA_ARGS__; \
    template <class T> struct name : bool_constant<name##_v<T>> {};
SHIM_TEST(is_void, shim_is_one_of<T, void>)
SHIM_TEST(is_floating_point, shim_is_one_of<T, float, double>)
SHIM_TEST(is_unsigned, shim_is_one_of<T, bool, uint8_t, uint16_t, uint32_t, uint64_t, unsigned long long>)
SHIM_TEST(is_signed, shim_is_one_of<T, char, int8_t, int16_t, int32_t, int64_t, long long, float, double>)
SHIM_TEST(is_arithmetic, is_signed_v<T> || is_unsigned_v<T>)
SHIM_TEST(is_integral, is_arithmetic_v<T> && !is_floating_point_v<T>)
SHIM_TEST(is_const, !is_same_v<T, remove_const_t<T>>)
SHIM_TEST(is_pointer, !is_same_v<T, remove_pointer_t<T>>)
SHIM_TEST(is_enum, __is_enum(T))
SHIM_TEST(is_class, __is_class(T))

template <class T, T... I> struct integer_sequence { static constexpr size_t size() { return sizeof...(I); } };
template <size_t... I> using index_sequence = integer_sequence<size_t, I...>;
template <class T, size_t N, T... I> struct shim_count : shim_count<T, N - 1, N - 1, I...> {};
template <class T, T... I> struct shim_count<T, 0, I...> { using type = integer_sequence<T, I...>; };
template <class T, T N> using make_integer_sequence = typename shim_count<T, N>::type;
template <size_t N> using make_index_sequence = make_integer_sequence<size_t, N>;

template <class T> struct numeric_limits {
    static constexpr bool is_signed = is_signed_v<T>, is_integer = true, has_infinity = false;
    static constexpr int digits = 8 * sizeof(T) - is_signed;
    static constexpr T max() { return T(~0ull >> (64 - digits)); }
    static constexpr T min() { return T(~max()); }
    static constexpr T lowest() { return min(); }
};
#define SHIM_LIMITS(T, bits, most, least, step)                                                  \
    template <> struct numeric_limits<T> {                                                       \
        static constexpr bool is_signed = true, is_integer = false, has_infinity = true;         \
        static constexpr int digits = bits;                                                      \
        static constexpr T max() { return most; }                                                \
        static constexpr T min() { return least; }                                               \
        static constexpr T lowest() { return -most; }                                            \
        static constexpr T epsilon() { return step; }                                            \
        static constexpr T infinity() { return __builtin_bit_cast(float, 0x7f800000); }          \
        static constexpr T quiet_NaN() { return __builtin_bit_cast(float, 0x7fc00000); }         \
    };
SHIM_LIMITS(float, 24, 0x1.fffffep127f, 0x1p-126f, 0x1p-23f)
SHIM_LIMITS(double, 53, 0x1.fffffffffffffp1023, 0x1p-1022, 0x1p-52)

template <class T> constexpr const T& min(const T& a, const T& b) { return b < a ? b : a; }
template <class T> constexpr const T& max(const T& a, const T& b) { return a < b ? b : a; }
template <class T> constexpr const T& clamp(const T& x, const T& low, const T& high) { return min(max(x, low), high); }
template <class T> constexpr void swap(T& a, T& b) { T old = a; a = b, b = old; }
template <class A, class B> struct pair { A first; B second; };
template <class A, class B> constexpr pair<A, B> make_pair(A a, B b) { return {a, b}; }
template <class T, size_t N> struct array {
    T shim_items[N];
    constexpr T& operator[](size_t i) { return shim_items[i]; }
    constexpr const T& operator[](size_t i) const { return shim_items[i]; }
    constexpr T* data() { return shim_items; }
    constexpr const T* data() const { return shim_items; }
    constexpr T* begin() { return shim_items; }
    constexpr T* end() { return shim_items + N; }
    static constexpr size_t size() { return N; }
};

}  // namespace std
