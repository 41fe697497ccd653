// Conversions to float that round in a chosen direction: 0 to nearest, 1 toward zero, 2 up and 3 down.

// The nearest value, or its neighbour if it lies on the wrong side. `order` is the sign of its error.
template <int D, class F> F redirected(F nearest, INT(F) order, F next_out, F next_in, BOOL(F) negative) {
    INT(F) outward = __select(order, -order, negative);
    BOOL(F) wants_out = D == 1 ? BOOL(F)(false) : D == 2 ? !negative : negative;
    return __select(__select(nearest, next_in, outward > 0 && !wants_out), next_out, outward < 0 && wants_out);
}
template <int D, class V> __like<float, V> directed_float(V x) {
    typedef __like<float, V> F;
    F nearest = F(x);
    BOOL(V) is_past = nearest >= float(highest<__scalar<V>>()) && sizeof(__scalar<V>) >= 4;
    V back = V(__select(nearest, F(0), is_past));
    INT(V) order = __select(INT(V)(back > x) - INT(V)(back < x), INT(V)(1), is_past);
    return redirected<D>(nearest, order, as_type<F>(BITS(nearest) + 1u), as_type<F>(BITS(nearest) - 1u), x < 0);
}
template <int D, class F> F directed_half(F x) {
    if (D == 0) return x;
    typedef __like<ushort, F> Bits;
    typedef __like<half, F> H;
    H nearest = H(x);
    F out = F(as_type<H>(Bits(as_type<Bits>(nearest) + ushort(1)))), in = F(as_type<H>(Bits(as_type<Bits>(nearest) - ushort(1))));
    return redirected<D>(F(nearest), INT(F)(F(nearest) > x) - INT(F)(F(nearest) < x), out, in, is_negative(x));
}
