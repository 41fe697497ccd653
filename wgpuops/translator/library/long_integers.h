// Whole 64-bit integers, as their low and high words, for the comparisons and divisions that need both.

inline uint2 widen(int x) { return uint2(x, x >> 31); }
uint2 long_add(uint2 a, uint2 b) { return uint2(a.x + b.x, a.y + b.y + uint(a.x + b.x < a.x)); }
uint2 long_subtract(uint2 a, uint2 b) { return uint2(a.x - b.x, a.y - b.y - uint(a.x < b.x)); }
uint2 long_multiply(uint2 a, uint2 b) { return uint2(a.x * b.x, mul_hi(a.x, b.x) + a.x * b.y + a.y * b.x); }
uint2 ulong_shift(uint2 a, uint by) { return uint2(a.x >> by | a.y << 1 << (31 - by), a.y >> by); }
uint2 long_shift(uint2 a, uint by) { return uint2(ulong_shift(a, by).x, int(a.y) >> by); }
bool ulong_less(uint2 a, uint2 b) { return a.y < b.y || (a.y == b.y && a.x < b.x); }
bool long_less(uint2 a, uint2 b) { return int(a.y) < int(b.y) || (a.y == b.y && a.x < b.x); }

uint2 ulong_divide(uint2 a, uint2 b) {
    if (a.y == 0 && b.y == 0) return uint2(a.x / b.x, 0);
    uint2 rest = 0;
    for (int bit = 0; bit < 64; bit++) {
        bool spills = rest.y >= 0x80000000u;
        rest = long_add(long_add(rest, rest), uint2(a.y >> 31, 0));
        a = long_add(a, a);
        if (spills || !ulong_less(rest, b)) {
            rest = long_subtract(rest, b);
            a.x |= 1;
        }
    }
    return a;
}
uint2 long_negated_if(uint2 a, bool negate) { return __select(a, long_subtract(0, a), negate); }
uint2 long_divide(uint2 a, uint2 b) {
    uint2 size = ulong_divide(long_negated_if(a, int(a.y) < 0), long_negated_if(b, int(b.y) < 0));
    return long_negated_if(size, int(a.y ^ b.y) < 0);
}
