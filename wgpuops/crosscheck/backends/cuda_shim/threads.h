// Thread indices, barriers, warp functions and atomics.
#pragma once
#include "intrinsics.h"
#include "scheduled.h"

// The scheduler rewrites these whenever another thread runs.
static const uint3& threadIdx = *(const uint3*)shim_builtins[SHIM_POSITION_IN_GROUP];
static const uint3& blockIdx = *(const uint3*)shim_builtins[SHIM_GROUP_POSITION];
static const dim3& blockDim = *(const dim3*)shim_builtins[SHIM_THREADS_PER_GROUP];
static const dim3& gridDim = *(const dim3*)shim_builtins[SHIM_GROUPS_PER_GRID];
constexpr int warpSize = SHIM_SIMD_WIDTH;

inline void __threadfence_block() {}
inline void __threadfence() {}
inline void __threadfence_system() {}
inline void __syncthreads() { shim_barrier(); }
inline int __syncthreads_count(int vote) {
    static int votes;
    votes = 0;
    shim_barrier();
    votes += vote != 0;
    shim_barrier();
    int all = votes;
    shim_barrier();
    return all;
}
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
inline int __syncthreads_and(int vote) { return __syncthreads_count(!vote) == 0; }

namespace shim {

using shim_cpu::Meeting;

// A lane that takes no part gives an undefined value.
template <class T> T shuffled(uint mask, T value, uint source) {
    Meeting<T> meeting(value);
    if (meeting.came(source) && mask >> source & 1) return meeting.from(source);
    memset(&value, shim_filling(), sizeof(T));
    return value;
}

template <class T, class F> uint lanes_where(uint mask, T value, F test) {
    Meeting<T> meeting(value);
    uint lanes = 0;
    for (uint lane = 0; lane < warpSize; lane++) lanes |= uint(meeting.came(lane) && test(meeting.from(lane))) << lane;
    return lanes & mask;
}

// CUDA has overloads where these have templates, so a narrow integer travels as an int.
template <class T> using Promoted = std::conditional_t<std::is_integral_v<T> && sizeof(T) < 4, int, T>;

}  // namespace shim

inline void __syncwarp(uint = ~0u) { shim::Meeting<int>(0); }
inline uint __ballot_sync(uint mask, int vote) { return shim::lanes_where(mask, vote, [](int each) { return each != 0; }); }
inline uint __activemask() { return __ballot_sync(~0u, 1); }
inline int __any_sync(uint mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(uint mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
inline int __uni_sync(uint mask, int vote) { return __all_sync(mask, vote) | !__any_sync(mask, vote); }
inline uint __ballot(int vote) { return __ballot_sync(~0u, vote); }
inline int __any(int vote) { return __any_sync(~0u, vote); }
inline int __all(int vote) { return __all_sync(~0u, vote); }
template <class T> uint __match_any_sync(uint mask, T value) {
    return shim::lanes_where(mask, value, [&](T other) { return !__builtin_memcmp(&other, &value, sizeof(T)); });
}
template <class T> uint __match_all_sync(uint mask, T value, int* agrees) {
    return (*agrees = __match_any_sync(mask, value) == (mask & __activemask())) ? mask : 0;
}

// The warp is cut into runs of `width` lanes. A lane keeps its own value if its source is out of reach.
#define SHIM_SHUFFLE(name, source, is_in_reach)                                                        \
    template <class T> shim::Promoted<T> name(uint mask, T value, int operand, int width = warpSize) { \
        int lane = shim_lane(), first = lane & -width, by = operand & 31, wanted = source;             \
        return shim::shuffled<shim::Promoted<T>>(mask, value, is_in_reach ? wanted : lane);            \
    }
SHIM_SHUFFLE(__shfl_sync, first + (by & (width - 1)), true)
SHIM_SHUFFLE(__shfl_up_sync, lane - by, wanted >= first)
SHIM_SHUFFLE(__shfl_down_sync, lane + by, wanted < first + width)
SHIM_SHUFFLE(__shfl_xor_sync, lane ^ by, wanted < first + width)

#define SHIM_REDUCE(name, T, combined)                                                                 \
    inline T __reduce_##name##_sync(uint mask, T value) {                                              \
        shim::Meeting<T> meeting(value);                                                               \
        T a = value;                                                                                   \
        for (uint lane = 0; lane < warpSize; lane++)                                                   \
            if (T b = meeting.from(lane); lane != shim_lane() && meeting.came(lane) && mask >> lane & 1) a = combined; \
        return a;                                                                                      \
    }
SHIM_REDUCE(add, int, a + b) SHIM_REDUCE(min, int, min(a, b)) SHIM_REDUCE(max, int, max(a, b))
SHIM_REDUCE(add, uint, a + b) SHIM_REDUCE(min, uint, min(a, b)) SHIM_REDUCE(max, uint, max(a, b))
SHIM_REDUCE(and, uint, a & b) SHIM_REDUCE(or, uint, a | b) SHIM_REDUCE(xor, uint, a ^ b)

// Copying by bytes keeps a struct's own functions, which are watched, away from the cell.
namespace shim {

SHIM_UNWATCHED inline void copy_unwatched(void* to, const void* from, size_t size) {
    for (size_t i = 0; i < size; i++) ((char*)to)[i] = ((const char*)from)[i];
}
template <class T, class F> T update(T* cell, F changed) {
    T old;
    copy_unwatched(&old, cell, sizeof(T));
    T fresh = changed(old);
    copy_unwatched(cell, &fresh, sizeof(T));
    return old;
}

}  // namespace shim

#define SHIM_ATOMIC_IN(name, T, updated)                                                               \
    inline T name(T* cell, T operand) { return shim::update(cell, [&](T old) -> T { return updated; }); }
#define SHIM_ATOMIC(name, T, updated)                                                                  \
    SHIM_ATOMIC_IN(atomic##name, T, updated) SHIM_ATOMIC_IN(atomic##name##_block, T, updated)          \
    SHIM_ATOMIC_IN(atomic##name##_system, T, updated)
#define SHIM_SWAP(name, T)                                                                             \
    inline T name(T* cell, T expected, T desired) {                                                    \
        return shim::update(cell, [&](T old) { return old == expected ? desired : old; });             \
    }
#define SHIM_INTEGER_ATOMICS(T)                                                                        \
    SHIM_ATOMIC(Add, T, old + operand) SHIM_ATOMIC(Sub, T, old - operand) SHIM_ATOMIC(Exch, T, operand) \
    SHIM_ATOMIC(Min, T, min(old, operand)) SHIM_ATOMIC(Max, T, max(old, operand))                      \
    SHIM_ATOMIC(And, T, old & operand) SHIM_ATOMIC(Or, T, old | operand) SHIM_ATOMIC(Xor, T, old ^ operand) \
    SHIM_SWAP(atomicCAS, T) SHIM_SWAP(atomicCAS_block, T) SHIM_SWAP(atomicCAS_system, T)
SHIM_INTEGER_ATOMICS(int) SHIM_INTEGER_ATOMICS(uint) SHIM_INTEGER_ATOMICS(long long) SHIM_INTEGER_ATOMICS(unsigned long long)
SHIM_SWAP(atomicCAS, ushort)
SHIM_ATOMIC(Inc, uint, old >= operand ? 0 : old + 1) SHIM_ATOMIC(Dec, uint, old == 0 || old > operand ? operand : old - 1)
SHIM_ATOMIC(Add, float, old + operand) SHIM_ATOMIC(Exch, float, operand) SHIM_ATOMIC(Add, double, old + operand)
