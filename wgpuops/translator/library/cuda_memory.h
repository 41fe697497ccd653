// CUDA's loads and stores with cache hints, memcpy and atomics.

template <class M> M fetch_step(M *place, M limit, bool is_up [[specialised]]) {
    while (true) {
        M old = __atomicLoad(place);
        M next = is_up ? (old >= limit ? 0u : old + 1u) : (old == 0u || old > limit ? limit : old - 1u);
        if (__atomicCompareExchangeWeak(place, old, next).y != 0) return old;
    }
}
template <class M> inline M wrapping_increment(M *place, M limit) { return fetch_step(place, limit, true); }
template <class M> inline M wrapping_decrement(M *place, M limit) { return fetch_step(place, limit, false); }
// Adds to both 16-bit floats of a word, or with `kept` the bits of the other, to one.
template <class S> vec<S, 2> fetch_add_pair(uint *word, vec<S, 2> value, uint kept) {
    while (true) {
        uint old = __atomicLoad(word);
        uint sum = as_type<uint>(as_type<vec<S, 2>>(old) + value);
        if (__atomicCompareExchangeWeak(word, old, (old & kept) | (sum & ~kept)).y != 0) return as_type<vec<S, 2>>(old);
    }
}
template <class S> S fetch_add_narrow(S *place, S value) {
    int lane = __byte_offset(place) >> 1 & 1;
    return fetch_add_pair((uint *)(place - lane), vec<S, 2>(value), lane ? 0xffffu : 0xffff0000u)[lane];
}
template <class P> P add_lanes(P *place, P value) {
    for (int i = 0; i < sizeof(P) / 4; i++) ((float *)&value)[i] = fetch_add((float *)place + i, ((float *)&value)[i]);
    return value;
}
template <class U> void copy_units(U *target, const U *source, uint count) {
    for (uint i = 0; i < count; i++) target[i] = source[i];
}

namespace cuda_api {

#define LOAD(name) template <class X> inline X name(const X *place) { return *place; }
#define STORE(name) template <class X, class V> inline void name(X *place, V value) { *place = value; }
LOAD(__ldg) LOAD(__ldca) LOAD(__ldcg) LOAD(__ldcs) LOAD(__ldlu) LOAD(__ldcv)
STORE(__stcg) STORE(__stcs) STORE(__stwb) STORE(__stwt)

#define UNIT(X) std::conditional_t<__is_same(X, void), uchar, X>
// The copy of one whole object is how C++ reinterprets bits, and needs no pointers.
template <class X, class Y> inline void memcpy(X *target, const Y *source, ulong bytes) {
    typedef UNIT(X) To;
    typedef UNIT(Y) From;
    const bool is_known = __is_known(bytes);
    if (is_known && bytes == sizeof(To) && bytes == sizeof(From)) {
        *(To *)target = as_type<To>(*(const From *)source);
    } else if (is_known && bytes == sizeof(To) && bytes % sizeof(From) == 0) {
        *(To *)target = as_type<To>(*(const array<From, sizeof(To) / sizeof(From)> *)source);
    } else if (is_known && bytes % 4 == 0 && alignof(To) >= 4 && alignof(From) >= 4) {
        copy_units((uint *)target, (const uint *)source, bytes / 4);
    } else {
        copy_units((uchar *)target, (const uchar *)source, bytes);
    }
}
inline void memset(void *target, uchar value, uint bytes) {
    for (uint i = 0; i < bytes; i++) ((uchar *)target)[i] = value;
}
namespace std {
using cuda_api::memcpy;
using cuda_api::memset;
}

// Those for one block or for the whole system are the same here.
#define IN_EVERY_SCOPE(name, SAME) SAME(name##_block, name) SAME(name##_system, name)
#define CUDA_ATOMIC(name, as) \
    template <class M> inline M name(M *place, __scalar<M> value) { return as(place, value); } \
    IN_EVERY_SCOPE(name, SAME2)
template <class M> inline M atomicAdd(M *place, __scalar<M> value) {
    return sizeof(M) == 2 && __is_float<M>() ? fetch_add_narrow(place, value) : fetch_add(place, value);
}
template <class P> inline P atomicAdd(P *place, P value) {
    typedef decltype(value.x) S;
    return sizeof(P) == 4 ? as_type<P>(fetch_add_pair((uint *)place, vec<S, 2>(value.x, value.y), 0u)) : add_lanes(place, value);
}
IN_EVERY_SCOPE(atomicAdd, SAME2)
CUDA_ATOMIC(atomicSub, fetch_sub) CUDA_ATOMIC(atomicMin, fetch_min) CUDA_ATOMIC(atomicMax, fetch_max)
CUDA_ATOMIC(atomicAnd, fetch_and) CUDA_ATOMIC(atomicOr, fetch_or) CUDA_ATOMIC(atomicXor, fetch_xor)
CUDA_ATOMIC(atomicExch, __atomicExchange) CUDA_ATOMIC(atomicInc, wrapping_increment) CUDA_ATOMIC(atomicDec, wrapping_decrement)
template <class M> inline M atomicCAS(M *place, __scalar<M> expected, __scalar<M> desired) {
    return compare_exchange(place, expected, desired);
}
IN_EVERY_SCOPE(atomicCAS, SAME3)
inline void __threadfence_block() { __group_fence(); }

}
