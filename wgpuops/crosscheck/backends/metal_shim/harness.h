// Calls a kernel with untyped arguments, and reports the layout of its parameter types to the backend.
#pragma once
#include "threads.h"

namespace metal {

enum class access { sample, read, write, read_write };

// Pixels are always four floats, ints or uints here. Reading outside gives zero and writing outside does nothing.
template <class T, access = access::sample> struct texture2d {
    using Stored = vec<conditional_t<is_floating_point_v<T>, float, conditional_t<is_signed_v<T>, int, uint>>, 4, true>;
    Stored* pixels;
    uint width, height;
    uint get_width(uint = 0) const { return width; }
    uint get_height(uint = 0) const { return height; }
    template <class I> bool holds(vec<I, 2> at) const { return at[0] < width && at[1] < height; }
    template <class I> vec<T, 4> read(vec<I, 2> at, uint = 0) const {
        return holds(at) ? vec<T, 4>(pixels[at[1] * width + at[0]]) : vec<T, 4>(0);
    }
    template <class I> void write(vec<T, 4> colour, vec<I, 2> at, uint = 0) const {
        if (holds(at)) pixels[at[1] * width + at[0]] = Stored(colour);
    }
};

namespace shim {

template <class T> struct parameter {
    using pointee = T;
    static T from(void* slot) {
        if constexpr (Numeric<T>) return generate<T>([&](int i) { return ((uint*)slot)[i]; });
        else return *(T*)slot;
    }
};
template <class T> struct parameter<T*> { using pointee = remove_cv_t<T>; static T* from(void* slot) { return (T*)slot; } };
template <class T> struct parameter<T&> { using pointee = remove_cv_t<T>; static T& from(void* slot) { return *(T*)slot; } };

template <class T, T... I> struct indices {
    template <class... P> static void call(void (*kernel)(P...), void** slots) { kernel(parameter<P>::from(slots[I])...); }
};
template <class... P> void call(void (*kernel)(P...), void** slots) {
    __make_integer_seq<indices, int, sizeof...(P)>::call(kernel, slots);
}

// Events: 'p' starts a parameter, '{' a struct, '[' a sequence and ')' ends either; 'f', 'i', 'u' and 'b' are numbers.
typedef void (*Report)(char event, const char* name, long offset, long size);

struct Describer {
    Report report;
    const char* origin;

    // The backend defines this, trying every name that the source declares inside a struct.
    template <class T> void members(const T& value);

    template <class T> void sequence(const char* name, const T& items, int count) {
        report('[', name, 0, 0);
        for (int i = 0; i < count; i++) describe("", items[i]);
        report(')', "", 0, 0);
    }
    template <class T, int N> void describe(const char* name, const T (&items)[N]) { sequence(name, items, N); }
    template <class T, int N, bool P> void describe(const char* name, const vec<T, N, P>& v) { sequence(name, v, N); }
    template <class T, int C, int R> void describe(const char* name, const matrix<T, C, R>& m) { sequence(name, m, C); }
    template <class T, size_t N> void describe(const char* name, const array<T, N>& a) { sequence(name, a, N); }
    template <class T> void describe(const char* name, const atomic<T>& cell) { describe(name, cell.value); }
    template <class T> void describe(const char* name, const T& value) {
        if constexpr (__is_enum(T)) {
            describe(name, reinterpret_cast<const __underlying_type(T)&>(value));
        } else if constexpr (Number<T>) {
            char kind = is_floating_point_v<T> ? 'f' : is_same_v<T, bool> ? 'b' : is_signed_v<T> ? 'i' : 'u';
            report(kind, name, (const char*)&value - origin, sizeof(T));
        } else {
            report('{', name, 0, 0);
            members(value);
            report(')', "", 0, 0);
        }
    }
};

template <class T> void describe_parameter(Report report, T*) {
    using Sized = conditional_t<is_same_v<T, void>, char, T>;
    alignas(Sized) static char sample[sizeof(Sized)];
    report('p', "", 0, sizeof(Sized));
    Describer{report, sample}.describe("", *(const Sized*)sample);
}
template <class T, access A> void describe_parameter(Report report, texture2d<T, A>*) {
    describe_parameter(report, (typename texture2d<T, A>::Stored*)nullptr);
}
template <class... P> void describe(void (*)(P...), Report report) {
    (describe_parameter(report, (typename parameter<P>::pointee*)nullptr), ...);
}

}  // namespace shim
}  // namespace metal
