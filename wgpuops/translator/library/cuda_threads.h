// CUDA's thread indices, barriers and warp functions. A warp is a subgroup of 32.
// `__meet_KIND(mask, width)` marks a call that waits for the lanes of its mask, wherever they make one of that kind.

// A struct, such as a half2, travels as its words.
template <class V> V shuffle_words(V x, uint lane) {
    array<uint, sizeof(V) / 4> words = as_type<array<uint, sizeof(V) / 4>>(x);
    for (int i = 0; i < sizeof(V) / 4; i++) words[i] = subgroup_shuffle(words[i], lane);
    return as_type<V>(words);
}
template <class V> inline V from_lane(V x, uint lane) {
    return !__is_class(V) ? subgroup_shuffle(x, lane)
        : sizeof(V) == 4 ? as_type<V>(subgroup_shuffle(as_type<uint>(x), lane)) : shuffle_words(x, lane);
}
// Each run of `width` lanes is a warp to itself. A lane that would read from outside keeps its own value.
template <class V> V shuffle_from(V x, uint source, uint width [[specialised]]) {
    return from_lane(x, (subgroup_lane() & ~(width - 1)) | (source & (width - 1)));
}
template <class V> V shuffle_up(V x, uint by, uint width [[specialised]]) {
    uint lane = subgroup_lane();
    return from_lane(x, (lane & (width - 1)) >= (by & 31) ? lane - (by & 31) : lane);
}
template <class V> V shuffle_down(V x, uint by, uint width [[specialised]]) {
    uint lane = subgroup_lane();
    return from_lane(x, (lane & (width - 1)) + (by & 31) < width ? lane + (by & 31) : lane);
}
template <class V> V shuffle_xor(V x, uint flipped, uint width [[specialised]]) {
    uint lane = subgroup_lane(), source = lane ^ (flipped & 31);
    return from_lane(x, width == 32 || source <= (lane | (width - 1)) ? source : lane);
}
inline uint warp_ballot(bool yes) { return __is_native() ? native_ballot(yes).x : subgroup_ballot(yes); }
template <class V> uint lanes_matching(V x) {
    typedef decltype(sizeof(V) == 8 ? ulong() : uint()) Bits;
    Bits own = __is_float<V>() ? as_type<uint>(float(x)) : Bits(x);
    uint found = 0;
    for (uint lane = 0; lane < 32; lane++) found |= uint(subgroup_shuffle(own, lane) == own) << lane;
    return found;
}
// The values of the lanes in `mask`, in order.
template <class V, class Op> V fold_lanes(V x, uint mask, Op combine) {
    V total = x;
    for (uint lane = 0; lane < 32; lane++) {
        V other = from_lane(x, lane);
        if (mask >> lane & 1) total = (mask & ((1u << lane) - 1)) ? V(combine(total, other)) : other;
    }
    return total;
}
uint count_in_block(bool yes) {
    threadgroup uint votes;
    __barrier();
    __atomicStore(&votes, 0u);
    __barrier();
    __atomicAdd(&votes, uint(yes));
    __barrier();
    return __atomicLoad(&votes);
}

namespace cuda_api {

#define INDEX(name, value) [[variable]] inline uint3 name() { return {value.x, value.y, value.z}; }
INDEX(threadIdx, __local_id()) INDEX(blockIdx, __group_id()) INDEX(blockDim, __group_size()) INDEX(gridDim, __group_count())
[[variable]] inline int warpSize() { return __subgroup_size(); }

inline void __syncthreads() { __barrier(); }
inline int __syncthreads_count(int yes) { return count_in_block(yes); }
inline int __syncthreads_or(int yes) { return count_in_block(yes) != 0; }
inline int __syncthreads_and(int yes) { return count_in_block(!yes) == 0; }
inline void __syncwarp(uint mask = ~0u) { __meet_sync(mask, 32); __subgroup_barrier(); }

// A lane may read only from the lanes in its mask, so the result does not depend on it. A small integer comes back as an int.
#define SHUFFLED(V) decltype(__is_integral(V) ? +V() : V())
#define SHUFFLE(name, as) \
    template <class V> inline auto name##_sync(uint mask, V x, uint lane, uint width = 32) { \
        __meet_##as(mask, width); \
        return as((SHUFFLED(V))x, lane, width); \
    } \
    template <class V> inline auto name(V x, uint lane, uint width = 32) { return as((SHUFFLED(V))x, lane, width); }
SHUFFLE(__shfl, shuffle_from) SHUFFLE(__shfl_up, shuffle_up) SHUFFLE(__shfl_down, shuffle_down) SHUFFLE(__shfl_xor, shuffle_xor)

inline uint __ballot(int yes) { return warp_ballot(yes); }
inline int __any(int yes) { return __ballot(yes) != 0; }
inline int __all(int yes) { return __ballot(!yes) == 0; }
inline uint __activemask() { return warp_ballot(true); }
inline uint __ballot_sync(uint mask, int yes) { __meet_vote(mask, 32); return __ballot(yes) & mask; }
inline int __any_sync(uint mask, int yes) { return __ballot_sync(mask, yes) != 0; }
inline int __all_sync(uint mask, int yes) { return __ballot_sync(mask, !yes) == 0; }
inline int __uni_sync(uint mask, int yes) { return __any_sync(mask, yes) == __all_sync(mask, yes); }
template <class V> inline uint __match_any_sync(uint mask, V x) {
    __meet_match(mask, 32);
    return lanes_matching(x) & mask & __activemask();
}
template <class V> inline uint __match_all_sync(uint mask, V x, int *are_same) {
    __meet_match(mask, 32);
    uint present = mask & __activemask();
    *are_same = (lanes_matching(x) & present) == present;
    return *are_same ? present : 0u;
}

}
