// Subgroups are emulated through workgroup memory, so that they have the width the original expects on any GPU:
// runs of 32 threads, or of the width that the kernel asks for. Every thread enters a `collective` function, and
// `__running()` is false for those that the original would not have brought there.

inline uint subgroup_lane() { return __local_index() % __subgroup_size(); }
inline uint subgroup_index() { return __local_index() / __subgroup_size(); }
inline uint subgroup_count() { return (workgroup_threads() + __subgroup_size() - 1) / __subgroup_size(); }
inline uint subgroup_start() { return subgroup_index() * __subgroup_size(); }
inline uint subgroup_width() { return min(__subgroup_size(), workgroup_threads() - subgroup_start()); }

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

template <class V> [[collective]] V subgroup_shuffle(V x, uint lane) {
    EACH_LANE(
        share_word(to_word(x));
        return lane < subgroup_width() ? from_word<V>(__exchange()[subgroup_start() + lane]) : x;,
        subgroup_shuffle(x[i], lane))
}

// Combines the values of the running lanes below `end`.
#define REDUCTION(name, identity, combined) \
    template <class V> [[collective]] V subgroup_##name(V x, uint end = __subgroup_size()) { \
        EACH_LANE( \
            V total = V(identity); \
            share_word(to_word(__running() ? x : total)); \
            for (uint lane = 0; lane < min(end, subgroup_width()); lane++) { \
                V other = from_word<V>(__exchange()[subgroup_start() + lane]); \
                total = combined; \
            } \
            return total;, \
            subgroup_##name(x[i], end)) \
    }
template <class I> inline I highest() { return __is_float<I>() ? I(INFINITY) : LARGEST; }
template <class I> inline I lowest() { return __is_float<I>() ? I(-INFINITY) : SMALLEST; }
REDUCTION(add, 0, total + other)
REDUCTION(multiply, 1, total * other)
REDUCTION(min, highest<V>(), min(total, other))
REDUCTION(max, lowest<V>(), max(total, other))
REDUCTION(and, -1, total & other)
REDUCTION(or, 0, total | other)
REDUCTION(xor, 0, total ^ other)

inline bool subgroup_any(bool x) { return subgroup_or(uint(x)) != 0; }
inline bool subgroup_all(bool x) { return subgroup_and(uint(x)) != 0; }
inline uint subgroup_ballot(bool x) { return subgroup_or(uint(x) << subgroup_lane()); }
inline uint subgroup_first_lane() { return subgroup_min(subgroup_lane()); }
inline bool subgroup_elect() { return subgroup_first_lane() == subgroup_lane(); }
template <class V> inline V subgroup_first(V x) { return subgroup_shuffle(x, subgroup_first_lane()); }
template <class V> inline V subgroup_shuffle_xor(V x, uint mask) { return subgroup_shuffle(x, subgroup_lane() ^ mask); }
template <class V> inline V subgroup_shuffle_up(V x, uint by) { return subgroup_shuffle(x, subgroup_lane() - by); }
template <class V> inline V subgroup_shuffle_down(V x, uint by) { return subgroup_shuffle(x, subgroup_lane() + by); }
