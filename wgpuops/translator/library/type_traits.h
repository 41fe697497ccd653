// The type traits of Metal and of CUDA's `std`. Names that start with `__is_` are answered by lower/traits.py.

#define FLOAT_LIMIT(if_half, if_bfloat, if_float) \
    S(__is_same(S, half) ? if_half : __is_same(S, bfloat) ? if_bfloat : if_float)
template <class S> struct numeric_limits {
    static constexpr bool is_integer = !__is_float<S>(), is_signed = __is_signed(S), has_infinity = !is_integer;
    static constexpr int digits = is_integer ? 8 * sizeof(S) - is_signed : int(FLOAT_LIMIT(11, 8, 24));
    static inline S max() { return __is_float<S>() ? FLOAT_LIMIT(MAXHALF, 0x1.fep127f, MAXFLOAT) : highest<S>(); }
    static inline S lowest() { return __is_float<S>() ? S(-max()) : __is_signed(S) ? S(~highest<S>()) : S(0); }
    static inline S min() { return __is_float<S>() ? FLOAT_LIMIT(HALF_MIN, FLT_MIN, FLT_MIN) : lowest(); }
    static inline S epsilon() { return FLOAT_LIMIT(HALF_EPSILON, 0x1p-7f, FLT_EPSILON); }
    static inline S infinity() { return __is_float<S>() ? S(INFINITY) : S(0); }
    static inline S quiet_NaN() { return __is_float<S>() ? S(NAN) : S(0); }
};

template <class X, X v> struct integral_constant {
    static constexpr X value = v;
    using value_type = X;
    using type = integral_constant;
    inline operator X() const { return v; }
    inline X operator()() const { return v; }
};
template <bool v> using bool_constant = integral_constant<bool, v>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;

// To CUDA, half and bfloat are classes.
#ifndef IS_CLASS_FLOAT
#define IS_CLASS_FLOAT(X) false
#endif
#define TRAIT(name, holds) \
    template <class X> constexpr bool name##_v = holds; \
    template <class X> struct name : bool_constant<name##_v<X>> {};
TRAIT(is_integral, __is_integral(X))
TRAIT(is_floating_point, __is_floating_point(X) && !IS_CLASS_FLOAT(X))
TRAIT(is_arithmetic, __is_integral(X) || is_floating_point_v<X>)
TRAIT(is_signed, __is_signed(X) && !IS_CLASS_FLOAT(X))
TRAIT(is_unsigned, __is_integral(X) && !__is_signed(X))
TRAIT(is_enum, __is_enum(X))
TRAIT(is_class, __is_class(X) || IS_CLASS_FLOAT(X))
TRAIT(is_pointer, __is_pointer(X))
TRAIT(is_array, __is_array(X))
#define RELATION(name) \
    template <class X, class Y> constexpr bool name##_v = __##name(X, Y); \
    template <class X, class Y> struct name : bool_constant<name##_v<X, Y>> {};
RELATION(is_same) RELATION(is_convertible) RELATION(is_base_of)
template <class... X> struct _disjunction : bool_constant<(X::value || ...)> {};
template <class... X> struct _conjunction : bool_constant<(X::value && ...)> {};

template <bool C, class R = void> struct enable_if {};
template <class R> struct enable_if<true, R> { using type = R; };
template <bool C, class R = void> using enable_if_t = typename enable_if<C, R>::type;
template <bool C, class X, class Y> struct conditional { using type = Y; };
template <class X, class Y> struct conditional<true, X, Y> { using type = X; };
template <bool C, class X, class Y> using conditional_t = typename conditional<C, X, Y>::type;

#define CHANGE(name, changed) \
    template <class X> struct name { using type = changed; }; \
    template <class X> using name##_t = typename name<X>::type;
CHANGE(remove_cv, __bare<X>)
CHANGE(remove_addrspace, __unplaced<X>)
CHANGE(remove_const, X)
template <class X> struct remove_const<const X> { using type = X; };
CHANGE(remove_reference, X)
template <class X> struct remove_reference<X &> { using type = X; };
template <class X> struct remove_reference<X &&> { using type = X; };
#define SIZED(A, B, C, D) \
    __like<conditional_t<sizeof(__scalar<X>) == 1, A, conditional_t<sizeof(__scalar<X>) == 2, B, conditional_t<sizeof(__scalar<X>) == 4, C, D>>>, X>
template <class X> using make_unsigned_t = SIZED(uchar, ushort, uint, ulong);
template <class X> using make_signed_t = SIZED(int8_t, short, int, long);

// A value that all threads share.
template <class X> using uniform = X;
template <class X> inline X make_uniform(X x) { return x; }
