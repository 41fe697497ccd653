// Barriers, atomics and SIMD-group functions.
#pragma once
#include "maths.h"
#include "scheduled.h"

namespace metal {

enum class mem_flags { mem_none = 0, mem_device = 1, mem_threadgroup = 2, mem_texture = 4 };
constexpr mem_flags operator|(mem_flags a, mem_flags b) { return mem_flags(int(a) | int(b)); }
enum memory_order { memory_order_relaxed, memory_order_seq_cst };
enum thread_scope { thread_scope_thread, thread_scope_simdgroup, thread_scope_threadgroup, thread_scope_device };
inline void atomic_thread_fence(mem_flags, memory_order, thread_scope = thread_scope_device) {}

template <class T> struct atomic { using value_type = T; T value; };
typedef atomic<int> atomic_int;
typedef atomic<uint> atomic_uint;
typedef atomic<bool> atomic_bool;
typedef atomic<float> atomic_float;
typedef atomic<ulong> atomic_ulong;

#define SHIM_ATOMIC(name, updated)                                                                     \
    template <class T> SHIM_UNWATCHED                                                                  \
    T atomic_##name##_explicit(volatile atomic<T>* cell, typename atomic<T>::value_type operand, memory_order) { \
        T old = cell->value;                                                                           \
        cell->value = updated;                                                                         \
        return old;                                                                                    \
    }
SHIM_ATOMIC(store, operand) SHIM_ATOMIC(exchange, operand) SHIM_ATOMIC(fetch_add, old + operand)
SHIM_ATOMIC(fetch_sub, old - operand) SHIM_ATOMIC(fetch_min, min(old, operand)) SHIM_ATOMIC(fetch_max, max(old, operand))
SHIM_ATOMIC(fetch_and, old & operand) SHIM_ATOMIC(fetch_or, old | operand) SHIM_ATOMIC(fetch_xor, old ^ operand)
SHIM_ATOMIC(min, min(old, operand)) SHIM_ATOMIC(max, max(old, operand))
template <class T> SHIM_UNWATCHED T atomic_load_explicit(const volatile atomic<T>* cell, memory_order) { return cell->value; }
template <class T> SHIM_UNWATCHED bool atomic_compare_exchange_weak_explicit(
    volatile atomic<T>* cell, T* expected, typename atomic<T>::value_type desired, memory_order, memory_order) {
    T old = cell->value;
    if (__builtin_memcmp(&old, expected, sizeof(T))) return *expected = old, false;
    return cell->value = desired, true;
}

namespace shim {

template <class T> constexpr bool Shareable = Numeric<T>;
template <class T, int C, int R> constexpr bool Shareable<matrix<T, C, R>> = true;

template <class T> T xor_bits(T a, T b) { return as_type<T>(magnitudes<T>(as_type<magnitudes<T>>(a) ^ as_type<magnitudes<T>>(b))); }

}  // namespace shim

inline void threadgroup_barrier(mem_flags) { shim_barrier(); }
inline void simdgroup_barrier(mem_flags) { shim_cpu::Meeting<int>(0); }

#define SHIM_FOLD(name, end, empty, combined)                                                          \
    template <shim::Numeric T> T name(T value) {                                                       \
        return shim_cpu::Meeting<T>(value).fold(base, end, T(empty), [](T a, T b) { return combined; });   \
    }
#define SHIM_SHUFFLE(name, source)                                                                     \
    template <class T> requires shim::Shareable<T> T name(T value, ushort operand) {                   \
        uint lane = shim_lane() - base, wanted = source;                                               \
        return shim_cpu::Meeting<T>(value).from(wanted < width ? base + wanted : ~0u);                     \
    }
// Within each run of `modulo` lanes, those that a shift leaves empty take what it pushes out of `filling`.
#define SHIM_FILL(name, sign)                                                                          \
    template <shim::Numeric T> T name(T value, T filling, ushort delta, ushort modulo = width) {       \
        int lane = shim_lane() % modulo, wanted = lane sign delta;                                     \
        uint source = shim_lane() - lane + (wanted + modulo) % modulo;                                 \
        T shifted = shim_cpu::Meeting<T>(value).from(source), filled = shim_cpu::Meeting<T>(filling).from(source); \
        return 0 <= wanted && wanted < modulo ? shifted : filled;                                      \
    }
#define SHIM_GROUP_FUNCTIONS(group)                                                                    \
    SHIM_FOLD(group##_sum, base + width, 0, a + b) SHIM_FOLD(group##_product, base + width, 1, a * b)  \
    SHIM_FOLD(group##_min, base + width, 0, min(a, b)) SHIM_FOLD(group##_max, base + width, 0, max(a, b)) \
    SHIM_FOLD(group##_and, base + width, 0, a & b) SHIM_FOLD(group##_or, base + width, 0, a | b)       \
    SHIM_FOLD(group##_xor, base + width, 0, shim::xor_bits(a, b)) SHIM_FOLD(group##_broadcast_first, base + width, 0, a) \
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
    SHIM_FILL(group##_shuffle_and_fill_up, -) SHIM_FILL(group##_shuffle_and_fill_down, +)              \
    inline bool group##_is_first() { return group##_broadcast_first(shim_lane()) == shim_lane(); }

#define SHIM_VOTES(group, Bits)                                                                        \
    struct group##_vote {                                                                              \
        typedef Bits vote_t;                                                                           \
        vote_t bits;                                                                                   \
        constexpr explicit group##_vote(vote_t votes = 0) : bits(votes) {}                             \
        constexpr explicit operator vote_t() const { return bits; }                                    \
        constexpr bool any() const { return ulong(bits) << (64 - width) != 0; }                        \
        constexpr bool all() const { return ~ulong(bits) << (64 - width) == 0; }                       \
    };                                                                                                 \
    inline group##_vote group##_ballot(bool vote) { return group##_vote(group##_or(uint(vote) << (shim_lane() - base))); } \
    inline group##_vote group##_active_threads_mask() { return group##_ballot(true); }

#define base (shim_lane() / width * width)
#define width SHIM_SIMD_WIDTH
SHIM_GROUP_FUNCTIONS(simd) SHIM_VOTES(simd, ulong)
#undef width
#define width 4
SHIM_GROUP_FUNCTIONS(quad) SHIM_VOTES(quad, ushort)
#undef width
#undef base

// Apple's headers build on these, and so do libraries that extend them.
inline ushort get_simdgroup_size(ushort) { return SHIM_SIMD_WIDTH; }
inline ushort get_thread_index_in_simdgroup(ushort) { return shim_lane(); }

}  // namespace metal
