// A subgroup is a run of 32 threads, or of the width that the kernel asks for. Where the device's own are certain to
// be that wide, `__is_native()`, they are used. Elsewhere they are emulated through workgroup memory: every thread
// enters a `collective` function, and `__running()` is false for those that the original would not have brought there.

inline uint subgroup_lane() { return __local_index() % __subgroup_size(); }
inline uint subgroup_index() { return __local_index() / __subgroup_size(); }
inline uint subgroup_count() { return (workgroup_threads() + __subgroup_size() - 1) / __subgroup_size(); }
inline uint subgroup_start() { return subgroup_index() * __subgroup_size(); }
inline uint subgroup_width() { return min(__subgroup_size(), workgroup_threads() - subgroup_start()); }

template <class W> [[wgsl("subgroupShuffle")]] W native_shuffle(W x, uint lane);
template <class W> [[wgsl("subgroupShuffleXor")]] W native_shuffle_xor(W x, uint mask);
[[wgsl("subgroupBallot")]] uint4 native_ballot(bool x);

template <class S> inline uint to_word(S x) { return __is_float<S>() ? as_type<uint>(float(x)) : uint(x); }
template <class S> inline S from_word(uint word) { return __is_float<S>() ? S(as_type<float>(word)) : S(word); }
inline void share_word(uint word) {
    __subgroup_barrier();
    __exchange()[__local_index()] = word;
    __subgroup_barrier();
}

#define EACH_LANE(scalar_case, call) \
    if (__lanes<V>() == 1) { \
        scalar_case \
    } else { \
        for (int i = 0; i < __lanes<V>(); i++) x[i] = call; \
        return x; \
    }

template <class V> [[collective]] V shuffled(V x, uint lane) {
    EACH_LANE(
        share_word(to_word(x));
        return lane < subgroup_width() ? from_word<V>(__exchange()[subgroup_start() + lane]) : x;,
        shuffled(x[i], lane))
}
template <class V> V shuffled_natively(V x, uint lane) {
    return V(native_shuffle(WORD(V)(x), __select(subgroup_lane(), lane, lane < subgroup_width())));
}
template <class V> inline V subgroup_shuffle(V x, uint lane) {
    return IS_LONG(V) ? V(subgroup_shuffle(UINT(V)(x >> 32), lane)) << 32 | V(subgroup_shuffle(UINT(V)(x), lane))
        : __is_native() ? shuffled_natively(x, lane) : shuffled(x, lane);
}

// Combines the values of the running lanes from `first` to just before `end`.
#define REDUCTION(name, Native, identity, combined) \
    template <class W> [[wgsl("subgroup" #Native)]] W native_##name(W x); \
    template <class V> [[collective]] V combined_##name(V x, uint end, uint first) { \
        EACH_LANE( \
            V total = V(identity); \
            if (__is_native()) { \
                uint4 present = native_ballot(true); \
                for (uint lane = 0; lane < __subgroup_size(); lane++) { \
                    V other = subgroup_shuffle(x, lane); \
                    if (lane >= first && lane < end && (present[lane / 32] >> lane & 1)) total = combined; \
                } \
                return total; \
            } \
            V own = __running() ? x : total; \
            if (IS_LONG(V)) { \
                for (uint lane = 0; lane < __subgroup_size(); lane++) { \
                    V other = subgroup_shuffle(own, lane); \
                    if (lane >= first && lane < min(end, subgroup_width())) total = combined; \
                } \
                return total; \
            } \
            share_word(to_word(own)); \
            for (uint lane = first; lane < min(end, subgroup_width()); lane++) { \
                V other = from_word<V>(__exchange()[subgroup_start() + lane]); \
                total = combined; \
            } \
            return total;, \
            combined_##name(x[i], end, first)) \
    } \
    template <class V> inline V subgroup_##name(V x) { \
        return __is_native() && !IS_LONG(V) ? V(native_##name(WORD(V)(x))) : combined_##name(x, __subgroup_size(), 0u); \
    } \
    template <class V> inline V subgroup_##name(V x, uint end, uint first = 0) { return combined_##name(x, end, first); }
template <class I> inline I highest() { return __is_float<I>() ? I(INFINITY) : __is_same(I, bool) ? I(1) : LARGEST; }
template <class I> inline I lowest() { return __is_float<I>() ? I(-INFINITY) : SMALLEST; }
REDUCTION(add, Add, 0, total + other)
REDUCTION(multiply, Mul, 1, total * other)
REDUCTION(min, Min, highest<V>(), min(total, other))
REDUCTION(max, Max, lowest<V>(), max(total, other))
REDUCTION(and, And, -1, total & other)
REDUCTION(or, Or, 0, total | other)
REDUCTION(xor, Xor, 0, total ^ other)

template <class W> [[wgsl("subgroupInclusiveAdd")]] W native_inclusive_add(W x);
template <class W> [[wgsl("subgroupExclusiveAdd")]] W native_exclusive_add(W x);
template <class V> inline V quad_lane(V x, uint lane) { return subgroup_shuffle(x, (subgroup_lane() & ~3u) + (lane & 3)); }

inline bool subgroup_any(bool x) { return subgroup_or(uint(x)) != 0; }
inline bool subgroup_all(bool x) { return subgroup_and(uint(x)) != 0; }
inline uint subgroup_ballot(bool x) { return subgroup_or(uint(x) << subgroup_lane()); }
inline uint subgroup_first_lane() { return subgroup_min(subgroup_lane()); }
inline bool subgroup_elect() { return subgroup_first_lane() == subgroup_lane(); }
template <class V> inline V subgroup_first(V x) { return subgroup_shuffle(x, subgroup_first_lane()); }
template <class V> inline V subgroup_shuffle_xor(V x, uint mask) {
    return __is_native() && __is_known(mask) && !IS_LONG(V)
        ? V(native_shuffle_xor(WORD(V)(x), mask % __subgroup_size())) : subgroup_shuffle(x, subgroup_lane() ^ mask);
}
template <class V> inline V subgroup_shuffle_up(V x, uint by) { return subgroup_shuffle(x, subgroup_lane() - by); }
template <class V> inline V subgroup_shuffle_down(V x, uint by) { return subgroup_shuffle(x, subgroup_lane() + by); }
