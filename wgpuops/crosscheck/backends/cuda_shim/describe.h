// Reports how this compiler lays out a kernel's parameters and variables. cuda_calls.py reads the events.
#pragma once
#include "traits.h"

namespace shim {

// Takes a pointer to a data member, but not to a method, whose type cannot be made const.
template <class M, class C> requires std::is_const_v<const M> __device__ void field(M C::*);

template <class T> constexpr char kind_of = std::is_pointer_v<T> ? 'u' : !std::is_arithmetic_v<T> ? 0
    : std::is_floating_point_v<T> ? 'f' : std::is_same_v<T, bool> ? 'b' : std::is_signed_v<T> ? 'i' : 'u';
#ifdef SHIM_HALVES
template <> constexpr char kind_of<__half> = 'f';
template <> constexpr char kind_of<__nv_bfloat16> = 'V';
#endif

// Nothing is read from the objects that it walks through, so they all lie at `events`.
struct Describer {
    enum { MAX_EVENTS = 1 << 16 };
    int* events;

    __device__ void report(char kind, int member, long offset, long size) {
        if (events[0] == MAX_EVENTS) return;
        int* event = events + 4 * ++events[0];
        event[0] = kind, event[1] = member, event[2] = offset, event[3] = size;
    }

    // The backend defines this, trying every name that the source declares inside a struct.
    template <class T> __device__ void members(const T& value);

    template <class T> __device__ void sequence(int member, const T* items, int count) {
        report('[', member, 0, 0);
#pragma unroll 1
        for (int i = 0; i < count; i++) describe(0, items[i]);
        report(')', 0, 0, 0);
    }
    template <class T, int N> __device__ void describe(int member, const T (&items)[N]) { sequence(member, items, N); }
    template <class T> __device__ void describe(int member, const T& value) {
        using Plain = std::remove_cv_t<T>;
        if constexpr (std::is_enum_v<T>) {
            describe(member, *(const std::underlying_type_t<Plain>*)&value);
        } else if constexpr (kind_of<Plain>) {
            report(kind_of<Plain>, member, (const char*)&value - (const char*)events, sizeof(T));
        } else {
            report('{', member, 0, 0);
            members(value);
            report(')', 0, 0, 0);
        }
    }

    // '*' starts a pointer, and '=' a value or a variable.
    template <class T> __device__ void start(char kind, long size) {
        report(kind, 0, 0, size);
        describe(0, *(const std::remove_cv_t<T>*)events);
    }
    template <class T> __device__ void parameter() {
        using Target = std::remove_pointer_t<T>;
        if constexpr (!std::is_pointer_v<T>) start<T>('=', sizeof(T));
        else if constexpr (!std::is_void_v<Target> && requires { sizeof(Target); }) start<Target>('*', sizeof(Target));
        else start<char>('*', 1);
    }
    template <class... P> __device__ void parameters(void (*)(P...)) { (parameter<P>(), ...); }

    template <class T> struct Element { using type = T; };
    template <class T, int N> struct Element<T[N]> : Element<T> {};
    template <class T> __device__ void variable() { start<typename Element<T>::type>('=', sizeof(T)); }
};

}  // namespace shim
