// Integer functions. A narrow integer is held in 32 bits, so its own width is applied by hand.

#define WIDTH int(8 * sizeof(__scalar<I>))
#define OWN_BITS(x) (WIDTH == 64 ? __like<ulong, I>(x) : WIDTH < 32 ? UINT(I)(x) & (0xffffffffu >> (32 - WIDTH)) : UINT(I)(x))
#define IS_SIGNED (__scalar<I>(-1) < 0)
#define LARGEST __scalar<I>(~0ul >> (64 - WIDTH + IS_SIGNED))
#define SMALLEST __scalar<I>(~LARGEST)

INTEGERS I countOneBits(I x);
INTEGERS I countLeadingZeros(I x);
INTEGERS I countTrailingZeros(I x);
INTEGERS I reverseBits(I x);
INTEGERS I firstLeadingBit(I x);
INTEGERS I firstTrailingBit(I x);
INTEGERS I extractBits(I x, uint offset, uint count);
INTEGERS I insertBits(I x, I bits, uint offset, uint count);

INTEGERS inline I popcount(I x) { return WIDTH == 64 ? long_popcount(x) : I(countOneBits(OWN_BITS(x))); }
INTEGERS inline I clz(I x) { return WIDTH == 64 ? long_clz(x) : I(countLeadingZeros(OWN_BITS(x)) - uint(32 - WIDTH)); }
INTEGERS inline I ctz(I x) { return WIDTH == 64 ? long_ctz(x) : I(min(countTrailingZeros(UINT(I)(x)), uint(WIDTH))); }
INTEGERS inline I reverse_bits(I x) { return WIDTH == 64 ? long_reversed(x) : I(reverseBits(UINT(I)(x)) >> (32 - WIDTH)); }
INTEGERS I rotate(I x, I count) {
    UINT(I) left = UINT(I)(count) & uint(WIDTH - 1);
    return I((OWN_BITS(x) << left) | (OWN_BITS(x) >> ((uint(WIDTH) - left) & uint(WIDTH - 1))));
}
INTEGERS inline I mul24(I a, I b) { return a * b; }
INTEGERS inline I mad24(I a, I b, I c) { return a * b + c; }
INTEGERS inline I hadd(I a, I b) { return (a >> 1) + (b >> 1) + (a & b & 1); }
INTEGERS inline I rhadd(I a, I b) { return (a >> 1) + (b >> 1) + ((a | b) & 1); }
INTEGERS I add_sat(I a, I b) { return I(clamp(a, I(SMALLEST - min(b, I(0))), I(LARGEST - max(b, I(0)))) + b); }
INTEGERS I sub_sat(I a, I b) { return I(clamp(a, I(SMALLEST + max(b, I(0))), I(LARGEST + min(b, I(0)))) - b); }

INTEGERS I mul_hi(I a, I b) {
    if (WIDTH == 64) return long_mul_hi(a, b);
    if (WIDTH < 32) return I((UINT(I)(a) * UINT(I)(b)) >> WIDTH);
    UINT(I) x = UINT(I)(a), y = UINT(I)(b);
    UINT(I) middle = (x >> 16) * (y & 0xffffu) + (((x & 0xffffu) * (y & 0xffffu)) >> 16);
    UINT(I) high = (x >> 16) * (y >> 16) + (middle >> 16) + (((x & 0xffffu) * (y >> 16) + (middle & 0xffffu)) >> 16);
    if (IS_SIGNED) high -= __select(UINT(I)(0), y, a < 0) + __select(UINT(I)(0), x, b < 0);
    return I(high);
}
INTEGERS inline I mad_hi(I a, I b, I c) { return mul_hi(a, b) + c; }
INTEGERS I mad_sat(I a, I b, I c) {
    if (WIDTH < 32) return I(clamp(__like<long, I>(a) * __like<long, I>(b) + __like<long, I>(c), long(SMALLEST), long(LARGEST)));
    I low = a * b + c, signs = __select(I(0), I(-1), c < 0);
    I high = mul_hi(a, b) + signs + I(OWN_BITS(low) < OWN_BITS(c));
    return __select(__select(I(LARGEST), I(SMALLEST), high < 0), low, high == __select(I(0), I(-1), low < 0));
}
// A narrow signed integer already has its sign in the bits above its own.
INTEGERS inline I bits_of(I x, uint offset, uint count) {
    return WIDTH == 64 ? long_bits(x, offset, count) : extractBits(x, offset, count);
}
INTEGERS inline I with_bits(I x, I bits, uint offset, uint count) {
    return WIDTH == 64 ? long_with_bits(x, bits, offset, count) : I(insertBits(UINT(I)(x), UINT(I)(bits), offset, count));
}

uint pack4x8unorm(float4 x);
uint pack4x8snorm(float4 x);
uint pack2x16unorm(float2 x);
uint pack2x16snorm(float2 x);
float4 unpack4x8unorm(uint bits);
float4 unpack4x8snorm(uint bits);
float2 unpack2x16unorm(uint bits);
float2 unpack2x16snorm(uint bits);
float2 unpack2x16float(uint bits);
