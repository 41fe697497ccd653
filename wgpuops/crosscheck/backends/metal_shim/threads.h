// Barriers, atomics and SIMD-group functions. Only one thread runs at a time, so an atomic is a plain variable.
#pragma once
#include "maths.h"
#include "scheduler.h"

namespace metal {

enum class mem_flags { mem_none = 0, mem_device = 1, mem_threadgroup = 2, mem_texture = 4 };
constexpr mem_flags operator|(mem_flags a, mem_flags b) { return mem_flags(int(a) | int(b)); }
enum memory_order { memory_order_relaxed, memory_order_seq_cst };

template <class T> struct atomic { using value_type = T; T value; };
typedef atomic<int> atomic_int;
typedef atomic<uint> atomic_uint;
typedef atomic<bool> atomic_bool;
typedef atomic<float> atomic_float;
typedef atomic<ulong> atomic_ulong;

#define SHIM_ATOMIC(name, updated)                                                                                  \
    template <class T> T atomic_##name##_explicit(volatile atomic<T>* cell, typename atomic<T>::value_type operand, memory_order) { \
        T old = cell->value;                                                                                        \
        cell->value = updated;                                                                                      \
        return old;                                                                                                 \
    }
SHIM_ATOMIC(store, operand) SHIM_ATOMIC(exchange, operand) SHIM_ATOMIC(fetch_add, old + operand)
SHIM_ATOMIC(fetch_sub, old - operand) SHIM_ATOMIC(fetch_min, min(old, operand)) SHIM_ATOMIC(fetch_max, max(old, operand))
SHIM_ATOMIC(fetch_and, old & operand) SHIM_ATOMIC(fetch_or, old | operand) SHIM_ATOMIC(fetch_xor, old ^ operand)
template <class T> T atomic_load_explicit(const volatile atomic<T>* cell, memory_order) { return cell->value; }
template <class T> bool atomic_compare_exchange_weak_explicit(
    volatile atomic<T>* cell, T* expected, typename atomic<T>::value_type desired, memory_order, memory_order) {
    T old = cell->value;
    if (__builtin_memcmp(&old, expected, sizeof(T))) return *expected = old, false;
    return cell->value = desired, true;
}

// Lanes meet only those that made the same call in the source.
#define SHIM_SITE unsigned site = __builtin_LINE() << 12 | (__builtin_COLUMN() & 4095)

namespace shim {

template <class T> struct Meeting {
    const shim_exchange* exchange;
    T own;
    Meeting(T value, unsigned site) : exchange(shim_meet(&value, sizeof(T), site)), own(value) {
        static_assert(sizeof(T) <= SHIM_LANE_BYTES);
    }
    bool came(uint lane) const { return lane < SHIM_SIMD_WIDTH && exchange->active >> lane & 1; }
    T from(uint lane) const {
        T value = own;
        if (came(lane)) __builtin_memcpy(&value, exchange->values[lane], sizeof(T));
        return value;
    }
    template <class F> T fold(uint begin, uint end, T empty, F combine) const {
        T total = empty;
        bool started = false;
        for (uint lane = begin; lane < end; lane++)
            if (came(lane)) total = started ? T(combine(total, from(lane))) : from(lane), started = true;
        return total;
    }
};

}  // namespace shim

inline void threadgroup_barrier(mem_flags) { shim_barrier(); }
inline void simdgroup_barrier(mem_flags, SHIM_SITE) { shim::Meeting<int>(0, site); }

#define SHIM_FOLD(name, end, empty, combined)                                                          \
    template <class T> T name(T value, SHIM_SITE) {                                                    \
        return shim::Meeting<T>(value, site).fold(base, end, T(empty), [](T a, T b) { return combined; }); \
    }
#define SHIM_SHUFFLE(name, source)                                                                     \
    template <class T> T name(T value, ushort operand, SHIM_SITE) {                                    \
        uint lane = shim_lane() - base, wanted = source;                                               \
        return shim::Meeting<T>(value, site).from(wanted < width ? base + wanted : ~0u);               \
    }
#define SHIM_GROUP_FUNCTIONS(group)                                                                    \
    SHIM_FOLD(group##_sum, base + width, 0, a + b) SHIM_FOLD(group##_product, base + width, 1, a * b)  \
    SHIM_FOLD(group##_min, base + width, 0, min(a, b)) SHIM_FOLD(group##_max, base + width, 0, max(a, b)) \
    SHIM_FOLD(group##_and, base + width, 0, a & b) SHIM_FOLD(group##_or, base + width, 0, a | b)       \
    SHIM_FOLD(group##_xor, base + width, 0, a ^ b) SHIM_FOLD(group##_broadcast_first, base + width, 0, a) \
    SHIM_FOLD(group##_all, base + width, 0, a && b) SHIM_FOLD(group##_any, base + width, 0, a || b)    \
    SHIM_FOLD(group##_prefix_inclusive_sum, shim_lane() + 1, 0, a + b)                                 \
    SHIM_FOLD(group##_prefix_exclusive_sum, shim_lane(), 0, a + b)                                     \
    SHIM_FOLD(group##_prefix_inclusive_product, shim_lane() + 1, 1, a * b)                             \
    SHIM_FOLD(group##_prefix_exclusive_product, shim_lane(), 1, a * b)                                 \
    SHIM_SHUFFLE(group##_shuffle, operand) SHIM_SHUFFLE(group##_broadcast, operand)                    \
    SHIM_SHUFFLE(group##_shuffle_xor, lane ^ operand) SHIM_SHUFFLE(group##_shuffle_up, lane - operand) \
    SHIM_SHUFFLE(group##_shuffle_down, lane + operand)                                                 \
    SHIM_SHUFFLE(group##_shuffle_rotate_up, (lane - operand) % width)                                  \
    SHIM_SHUFFLE(group##_shuffle_rotate_down, (lane + operand) % width)                                \
    inline bool group##_is_first(SHIM_SITE) { return group##_broadcast_first(shim_lane(), site) == shim_lane(); }

#define base (shim_lane() / width * width)
#define width SHIM_SIMD_WIDTH
SHIM_GROUP_FUNCTIONS(simd)
#undef width
#define width 4
SHIM_GROUP_FUNCTIONS(quad)
#undef width
#undef base

struct simd_vote {
    typedef ulong vote_t;
    vote_t bits;
    constexpr explicit simd_vote(vote_t votes = 0) : bits(votes) {}
    constexpr explicit operator vote_t() const { return bits; }
    constexpr bool any() const { return bits != 0; }
    constexpr bool all() const { return uint(bits) == ~0u; }
};
inline simd_vote simd_ballot(bool vote, SHIM_SITE) { return simd_vote(simd_or(uint(vote) << shim_lane(), site)); }
inline simd_vote simd_active_threads_mask(SHIM_SITE) { return simd_ballot(true, site); }

}  // namespace metal
