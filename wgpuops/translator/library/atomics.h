// Atomics. WGSL has them for integers only, and its compare-and-swap may fail for no reason.

template <class M> M compare_exchange(M *place, __scalar<M> expected, __scalar<M> desired) {
    while (true) {
        vec<M, 2> outcome = __atomicCompareExchangeWeak(place, expected, desired);
        if (outcome.y != 0 || as_type<uint>(outcome.x) != as_type<uint>(expected)) return outcome.x;
    }
}

#define BY_EXCHANGE(name, update) \
    template <class M> M name(M *place, M value) { \
        M old; \
        do old = __atomicLoad(place); \
        while (__atomicCompareExchangeWeak(place, old, update).y == 0); \
        return old; \
    }
BY_EXCHANGE(fetch_add_float, old + value)
BY_EXCHANGE(fetch_sub_float, old - value)
BY_EXCHANGE(fetch_min_float, fmin(old, value))
BY_EXCHANGE(fetch_max_float, fmax(old, value))
// For memory that WGSL holds with the other sign.
BY_EXCHANGE(atomicMin_by_exchange, min(old, value))
BY_EXCHANGE(atomicMax_by_exchange, max(old, value))

#define ATOMIC(name, wgsl) \
    template <class M> inline M name(M *place, __scalar<M> value) { \
        return __is_float<M>() ? name##_float(place, value) : wgsl(place, value); \
    }
ATOMIC(fetch_add, __atomicAdd)
ATOMIC(fetch_sub, __atomicSub)
ATOMIC(fetch_min, __atomicMin)
ATOMIC(fetch_max, __atomicMax)
ATOMIC(fetch_and, __atomicAnd)
ATOMIC(fetch_or, __atomicOr)
ATOMIC(fetch_xor, __atomicXor)

// C11's names, which Metal and OpenCL 2 share. WGSL's atomics are all relaxed.
enum memory_order { memory_order_relaxed };
enum memory_scope { memory_scope_work_group, memory_scope_device };
#define C11_ATOMIC(name, as) \
    template <class M> inline M atomic_##name##_explicit(M *place, __scalar<M> value, int order, int scope = 0) { \
        return as(place, value); \
    }
C11_ATOMIC(fetch_add, fetch_add)
C11_ATOMIC(fetch_sub, fetch_sub)
C11_ATOMIC(fetch_min, fetch_min)
C11_ATOMIC(fetch_max, fetch_max)
C11_ATOMIC(fetch_and, fetch_and)
C11_ATOMIC(fetch_or, fetch_or)
C11_ATOMIC(fetch_xor, fetch_xor)
C11_ATOMIC(exchange, __atomicExchange)
template <class M> inline M atomic_load_explicit(M *place, int order, int scope = 0) { return __atomicLoad(place); }
template <class M> inline void atomic_store_explicit(M *place, __scalar<M> value, int order, int scope = 0) {
    __atomicStore(place, value);
}
template <class M>
bool atomic_compare_exchange_weak_explicit(M *place, M *expected, __scalar<M> desired, int success, int failure, int scope = 0) {
    M wanted = *expected;
    *expected = compare_exchange(place, wanted, desired);
    return as_type<uint>(*expected) == as_type<uint>(wanted);
}
