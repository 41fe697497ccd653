// GLSL's own functions. A function named gl_Something is read as a variable.

inline uint3 gl_GlobalInvocationID() { return __global_id(); }
inline uint3 gl_LocalInvocationID() { return __local_id(); }
inline uint3 gl_WorkGroupID() { return __group_id(); }
inline uint3 gl_WorkGroupSize() { return __group_size(); }
inline uint3 gl_NumWorkGroups() { return __group_count(); }
inline uint gl_LocalInvocationIndex() { return __local_index(); }
inline uint gl_SubgroupInvocationID() { return subgroup_lane(); }
inline uint gl_SubgroupID() { return subgroup_index(); }
inline uint gl_NumSubgroups() { return subgroup_count(); }
inline uint gl_SubgroupSize() { return __subgroup_size(); }

inline void barrier() { __barrier(); }
inline void memoryBarrier() { __device_fence(true); }
inline void memoryBarrierBuffer() { __device_fence(true); }
inline void memoryBarrierImage() { __group_fence(); }
inline void memoryBarrierShared() {}
inline void groupMemoryBarrier() { __group_fence(); }

#define COMPARISON(name, symbol) NUMBERS inline BOOL(T) name(T a, T b) { return a symbol b; }
COMPARISON(lessThan, <)
COMPARISON(lessThanEqual, <=)
COMPARISON(greaterThan, >)
COMPARISON(greaterThanEqual, >=)
COMPARISON(equal, ==)
COMPARISON(notEqual, !=)
TRUTHS inline B not(B x) { return !x; }
SAME1(isnan, is_nan)
SAME1(isinf, is_infinite)

template <class T, class B> inline T mix(T a, T b, B chosen) { return __select(a, b, chosen); }
FLOATS F mix(F a, F b, F share);
NUMBERS T sign(T x);
FLOATS F fract(F x);
FLOATS F round(F x);
FLOATS F pow(F x, F y);
FLOATS F log(F x);
FLOATS F log2(F x);
FLOATS F sin(F x);
FLOATS F cos(F x);
FLOATS F tan(F x);
SAME1(roundEven, rint)
SAME1(inversesqrt, rsqrt)
FLOATS inline F mod(F x, F y) { return x - y * floor(x / y); }
FLOATS inline F atan(F x) { return atan2(x, F(1)); }
FLOATS inline F atan(F y, F x) { return atan2(y, x); }
template <class F, class E> inline F frexp(F x, E &exponent) { return frexp_into(x, exponent); }
template <class F, class W> inline F modf(F x, W &whole) { return modf_into(x, whole); }
template <class M> inline M matrixCompMult(M a, M b) { return __each_column(a, b); }
template <class S, int R, int C> matrix<S, C, R> outerProduct(vec<S, R> column, vec<S, C> row) {
    matrix<S, C, R> product;
    for (int i = 0; i < C; i++) product[i] = column * row[i];
    return product;
}
// Gauss-Jordan elimination on the columns, with pivoting.
template <class S, int N> matrix<S, N, N> inverse(matrix<S, N, N> m) {
    matrix<S, N, N> result = matrix<S, N, N>(1);
    for (int i = 0; i < N; i++) {
        int pivot = i;
        for (int j = i + 1; j < N; j++) pivot = abs(m[j][i]) > abs(m[pivot][i]) ? j : pivot;
        vec<S, N> column = m[pivot] / m[pivot][i], partner = result[pivot] / m[pivot][i];
        m[pivot] = m[i];
        result[pivot] = result[i];
        for (int j = 0; j < N; j++) {
            result[j] -= partner * m[j][i];
            m[j] -= column * m[j][i];
        }
        m[i] = column;
        result[i] = partner;
    }
    return result;
}

#define REINTERPRET(name, S) template <class V> inline __like<S, V> name(V x) { return as_type<__like<S, V>>(x); }
FLOATS inline INT(F) floatBitsToInt(F x) { return as_type<INT(F)>(x); }
FLOATS inline UINT(F) floatBitsToUint(F x) { return BITS(x); }
REINTERPRET(intBitsToFloat, float)
REINTERPRET(uintBitsToFloat, float)
REINTERPRET(float16BitsToUint16, ushort)
REINTERPRET(halfBitsToUint16, ushort)
REINTERPRET(float16BitsToInt16, short)
REINTERPRET(uint16BitsToFloat16, half)
REINTERPRET(uint16BitsToHalf, half)
REINTERPRET(int16BitsToFloat16, half)
inline uint packHalf2x16(float2 x) { return as_type<uint>(half2(x)); }
inline ulong packUint2x32(uint2 x) { return as_type<ulong>(x); }
inline long packInt2x32(int2 x) { return as_type<long>(x); }
inline uint2 unpackUint2x32(ulong x) { return as_type<uint2>(x); }
inline int2 unpackInt2x32(long x) { return as_type<int2>(x); }
REINTERPRET(uintBitsToBFloat16EXT, bfloat)
REINTERPRET(bfloat16BitsToUintEXT, ushort)
inline uint packFloat2x16(half2 x) { return as_type<uint>(x); }
inline half2 unpackFloat2x16(uint bits) { return as_type<half2>(bits); }
SAME1(unpackHalf2x16, unpack2x16float)
SAME1(packUnorm4x8, pack4x8unorm)
SAME1(packSnorm4x8, pack4x8snorm)
SAME1(packUnorm2x16, pack2x16unorm)
SAME1(packSnorm2x16, pack2x16snorm)
SAME1(unpackUnorm4x8, unpack4x8unorm)
SAME1(unpackSnorm4x8, unpack4x8snorm)
SAME1(unpackUnorm2x16, unpack2x16unorm)
SAME1(unpackSnorm2x16, unpack2x16snorm)
#define RESIZE(name, if_signed, if_unsigned) \
    template <class V> inline auto name(V x) { return __scalar<V>(-1) < 0 ? as_type<if_signed>(x) : as_type<if_unsigned>(x); }
RESIZE(pack64, long, ulong)
RESIZE(unpack32, int2, uint2)
RESIZE(pack32, int, uint)
RESIZE(pack16, short, ushort)
RESIZE(unpack16, short2, ushort2)
template <class V> inline auto unpack8(V x) {
    return V(-1) < 0 ? as_type<vec<char, sizeof(V)>>(x) : as_type<vec<uchar, sizeof(V)>>(x);
}

INTEGERS inline INT(I) bitCount(I x) { return INT(I)(popcount(x)); }
INTEGERS inline INT(I) findLSB(I x) { return __select(INT(I)(ctz(x)), INT(I)(-1), x == 0); }
INTEGERS inline INT(I) findMSB(I x) {
    return IS_LONG(I) ? 63 - INT(I)(clz(__select(x, ~x, x < 0))) : __scalar<I>(-1) < 0 ? firstLeadingBit(INT(I)(x)) : INT(I)(firstLeadingBit(UINT(I)(x))); }
SAME1(bitfieldReverse, reverse_bits)
SAME3(bitfieldExtract, bits_of)
INTEGERS inline I bitfieldInsert(I x, I bits, uint offset, uint count) { return with_bits(x, bits, offset, count); }
template <class I, class R> void umulExtended(I a, I b, R &high, R &low) {
    high = mul_hi(a, b);
    low = a * b;
}
template <class I, class R> inline void imulExtended(I a, I b, R &high, R &low) { umulExtended(a, b, high, low); }
template <class I, class R> I uaddCarry(I a, I b, R &carry) {
    carry = R(a + b < a);
    return a + b;
}
template <class I, class R> I usubBorrow(I a, I b, R &borrow) {
    borrow = R(a < b);
    return a - b;
}
template <class X, class Y> inline auto dotEXT(X a, Y b) {
    return __scalar<X>(-1) < 0 || __scalar<Y>(-1) < 0 ? dot_vectors(INT(X)(a), INT(Y)(b)) : dot_vectors(UINT(X)(a), UINT(Y)(b));
}
template <class X, class Y> inline auto dotPacked4x8EXT(X a, Y b) { return dotEXT(unpack8(a), unpack8(b)); }

#define ATOMIC(name, as) template <class M> inline M name(M &place, __scalar<M> value) { return as(&place, value); }
ATOMIC(atomicAdd, fetch_add) ATOMIC(atomicMin, fetch_min) ATOMIC(atomicMax, fetch_max)
ATOMIC(atomicAnd, fetch_and) ATOMIC(atomicOr, fetch_or) ATOMIC(atomicXor, fetch_xor)
ATOMIC(atomicExchange, __atomicExchange)
template <class M> inline M atomicCompSwap(M &place, __scalar<M> expected, __scalar<M> desired) {
    return compare_exchange(&place, expected, desired);
}

// A texel as the image's format keeps it.
template <class G, class V> inline V formatted(G image, V texel) {
    V rounded = __encoding(image) == 8 ? rint(saturate(texel) * 255.0f) / 255.0f : __encoding(image) == 16 ? V(half4(texel)) : texel;
    return __channels(image) == 4 ? rounded : __select(V(0, 0, 0, 1), rounded, int4(0, 1, 2, 3) < __channels(image));
}
template <class G, class C> inline auto imageLoad(G image, C at) { return formatted(image, read_plain<__scalar<G>>(image, at)); }
template <class G, class C> inline auto texelFetch(G image, C at, int level) { return imageLoad(image, at); }
template <class G, class C> inline void imageStore(G image, C at, vec<__scalar<G>, 4> value) {
    write_plain<__scalar<G>>(image, at, formatted(image, value));
}
template <class G> inline auto imageSize(G image) { return __size(image); }
template <class G> inline auto textureSize(G image, int level) { return __size(image); }

inline void subgroupBarrier() { __subgroup_barrier(); }
inline void subgroupMemoryBarrier() {}
inline void subgroupMemoryBarrierShared() {}
inline bool subgroupElect() { return subgroup_elect(); }
inline uint4 subgroupBallot(bool x) { return uint4(subgroup_ballot(x), 0, 0, 0); }
inline uint subgroupBallotBitCount(uint4 votes) { return popcount(votes.x); }
inline uint subgroupBallotFindLSB(uint4 votes) { return firstTrailingBit(votes.x); }
inline uint subgroupBallotFindMSB(uint4 votes) { return firstLeadingBit(votes.x); }
inline uint subgroupBallotExclusiveBitCount(uint4 votes) { return popcount(votes.x & ((1u << subgroup_lane()) - 1)); }
inline uint subgroupBallotInclusiveBitCount(uint4 votes) { return popcount(votes.x << (31 - subgroup_lane())); }
inline bool subgroupBallotBitExtract(uint4 votes, uint lane) { return votes[lane / 32] >> lane & 1; }
inline bool subgroupInverseBallot(uint4 votes) { return subgroupBallotBitExtract(votes, subgroup_lane()); }
template <class V> inline bool subgroupAllEqual(V x) { return subgroup_all(all_lanes(x == subgroup_first(x))); }
SAME2(subgroupQuadBroadcast, quad_lane)
template <class V> inline V subgroupQuadSwapHorizontal(V x) { return subgroup_shuffle_xor(x, 1); }
template <class V> inline V subgroupQuadSwapVertical(V x) { return subgroup_shuffle_xor(x, 2); }
template <class V> inline V subgroupQuadSwapDiagonal(V x) { return subgroup_shuffle_xor(x, 3); }
SAME1(subgroupAny, subgroup_any)
SAME1(subgroupAll, subgroup_all)
SAME1(subgroupBroadcastFirst, subgroup_first)
SAME2(subgroupBroadcast, subgroup_shuffle)
SAME2(subgroupShuffle, subgroup_shuffle)
SAME2(subgroupShuffleXor, subgroup_shuffle_xor)
SAME2(subgroupShuffleUp, subgroup_shuffle_up)
SAME2(subgroupShuffleDown, subgroup_shuffle_down)
#define GLSL_SCANS(Name, as) SCANS(subgroup##Name, subgroupInclusive##Name, subgroupExclusive##Name, subgroup_##as) \
    CLUSTERED(subgroupClustered##Name, subgroup_##as)
SUMS(subgroupAdd, subgroupInclusiveAdd, subgroupExclusiveAdd)
CLUSTERED(subgroupClusteredAdd, subgroup_add)
GLSL_SCANS(Mul, multiply) GLSL_SCANS(Min, min) GLSL_SCANS(Max, max)
GLSL_SCANS(And, and) GLSL_SCANS(Or, or) GLSL_SCANS(Xor, xor)
