// What C++ that runs under the scheduler needs, whichever language it came from.
#pragma once
#include "scheduler.h"

// Only one thread runs at a time, so an atomic is a plain variable. The watcher must not take its uses for races.
#define SHIM_UNWATCHED __attribute__((no_sanitize("thread")))

namespace shim_cpu {

// In a source that uses SIMD functions, one of these lives as long as each loop, and one as long as each of its turns.
struct Loop {
    constexpr Loop() { if (!__builtin_is_constant_evaluated()) shim_enter_loop(); }
    constexpr ~Loop() { if (!__builtin_is_constant_evaluated()) shim_leave_loop(); }
};
struct Turn {
    constexpr ~Turn() { if (!__builtin_is_constant_evaluated()) shim_end_turn(); }
};

// Brings a value to a SIMD call, and holds what the other lanes brought.
template <class T> struct Meeting {
    const shim_exchange* exchange;
    T own;
    explicit Meeting(T value) : exchange(shim_meet(&value, sizeof(T))), own(value) {
        static_assert(sizeof(T) <= SHIM_LANE_BYTES);
    }
    bool came(unsigned lane) const { return lane < SHIM_SIMD_WIDTH && exchange->active >> lane & 1; }
    T from(unsigned lane) const {
        T value = own;
        if (came(lane)) __builtin_memcpy(&value, exchange->values[lane], sizeof(T));
        return value;
    }
    template <class F> T fold(unsigned begin, unsigned end, T empty, F combine) const {
        T total = empty;
        bool started = false;
        for (unsigned lane = begin; lane < end; lane++)
            if (came(lane)) total = started ? T(combine(total, from(lane))) : from(lane), started = true;
        return total;
    }
};

}  // namespace shim_cpu

#if defined(SHIM_WATCHED) && defined(__clang__) && __clang_major__ < 16
// This clang copies a struct by calling memcpy itself, which the watcher would not see.
#define SHIM_QUOTED(text) #text
#define SHIM_SYMBOL(prefix, name) __asm__(SHIM_QUOTED(prefix) name)
extern "C" void* __tsan_memcpy(void* to, const void* from, __SIZE_TYPE__ size);
extern "C" void* shim_copy(void* to, const void* from, __SIZE_TYPE__ size) SHIM_SYMBOL(__USER_LABEL_PREFIX__, "memcpy");
extern "C" void* shim_copy(void* to, const void* from, __SIZE_TYPE__ size) { return __tsan_memcpy(to, from, size); }
#endif
