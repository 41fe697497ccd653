// The functions of 64-bit integers that WGSL's own do not reach. Their operators are in passes/widths.py.

INTEGERS inline I abs_of_long(I x) { return __select(x, I(0 - x), x < 0); }
INTEGERS inline I sign_of_long(I x) { return I(x > 0) - I(x < 0); }
INTEGERS inline I clamp_of_long(I x, I low, I high) { return min(max(x, low), high); }
template <class I> inline UINT(I) high_word(I x) { return UINT(I)(x >> 32); }
INTEGERS I long_popcount(I x) { return I(countOneBits(UINT(I)(x)) + countOneBits(high_word(x))); }
INTEGERS I long_clz(I x) {
    return I(__select(countLeadingZeros(high_word(x)), 32u + countLeadingZeros(UINT(I)(x)), high_word(x) == 0u));
}
INTEGERS I long_ctz(I x) {
    return I(__select(countTrailingZeros(UINT(I)(x)), 32u + countTrailingZeros(high_word(x)), UINT(I)(x) == 0u));
}
INTEGERS I long_reversed(I x) { return I(reverseBits(UINT(I)(x))) << 32 | I(reverseBits(high_word(x))); }
INTEGERS I long_mul_hi(I a, I b) {
    __like<ulong, I> x = __like<ulong, I>(a), y = __like<ulong, I>(b);
    __like<ulong, I> middle = (x >> 32) * (y & 0xffffffffu) + (((x & 0xffffffffu) * (y & 0xffffffffu)) >> 32);
    I high = I((x >> 32) * (y >> 32) + (middle >> 32) + (((x & 0xffffffffu) * (y >> 32) + (middle & 0xffffffffu)) >> 32));
    return high - __select(I(0), b, a < 0) - __select(I(0), a, b < 0);
}
INTEGERS I long_bits(I x, uint offset, uint count) { return count == 0 ? I(0) : x << (64 - offset - count) >> (64 - count); }
INTEGERS I long_with_bits(I x, I bits, uint offset, uint count) {
    __scalar<I> mask = count == 0 ? 0ul : ~0ul >> (64 - count) << offset;
    return (x & ~mask) | (bits << offset & mask);
}
