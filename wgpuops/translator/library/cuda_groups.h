// Cooperative groups. A group is an empty struct unless its size or its lanes are known only at run time.

namespace cuda_api {
namespace cooperative_groups {

#define OPERATION(name, value) template <class X> struct name { inline X operator()(X a, X b) const { return value; } };
OPERATION(plus, a + b) OPERATION(less, b < a ? b : a) OPERATION(greater, a < b ? b : a)
OPERATION(bit_and, a & b) OPERATION(bit_or, a | b) OPERATION(bit_xor, a ^ b)

// A block, or an equal part of one. A subgroup's barrier holds every thread of the workgroup, so it serves for both.
struct thread_group {
    uint threads;
    inline void sync() const { __subgroup_barrier(); }
    inline uint thread_rank() const { return __local_index() % threads; }
    inline uint size() const { return threads; }
    inline uint num_threads() const { return threads; }
};

struct thread_block {
    static inline void sync() { __barrier(); }
    static inline uint thread_rank() { return __local_index(); }
    static inline uint size() { return workgroup_threads(); }
    static inline uint num_threads() { return size(); }
    static inline uint3 group_index() { return blockIdx; }
    static inline uint3 thread_index() { return threadIdx; }
    static inline uint3 group_dim() { return blockDim; }
    static inline uint3 dim_threads() { return blockDim; }
    inline operator thread_group() const { return {size()}; }
};
inline thread_block this_thread_block() { return {}; }

struct grid_group {
    [[refused("WGSL cannot synchronise a whole grid; split the kernel in two")]] static void sync();
    static inline ulong block_rank() { return (ulong(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }
    static inline ulong num_blocks() { return ulong(gridDim.x) * gridDim.y * gridDim.z; }
    static inline ulong thread_rank() { return block_rank() * workgroup_threads() + __local_index(); }
    static inline ulong size() { return num_blocks() * workgroup_threads(); }
    static inline ulong num_threads() { return size(); }
    static inline uint3 block_index() { return blockIdx; }
    static inline uint3 group_dim() { return gridDim; }
    static inline uint3 dim_blocks() { return gridDim; }
};
inline grid_group this_grid() { return {}; }

[[refused("a tile of more than one warp is not supported")]] uint too_wide();
// `count` is the number of tiles in the group that it was cut from.
template <uint N, class Parent = void> struct thread_block_tile {
    uint count;
    static inline uint size() { return N <= 32 ? N : too_wide(); }
    static inline uint num_threads() { return size(); }
    static inline uint thread_rank() { return __local_index() % size(); }
    inline uint meta_group_size() const { return count; }
    inline uint meta_group_rank() const { return __local_index() / N % count; }
    static inline void sync() { __meet_sync(~0u, N); __subgroup_barrier(); }
    static inline uint first_lane() { return subgroup_lane() & ~(size() - 1); }
    static inline uint own_bits(uint lanes) { return N == 32 ? lanes : lanes >> first_lane() & ~0u >> (32 - size()); }
    template <class V> static inline V shfl(V x, uint rank) { __meet_shuffle_from(~0u, N); return shuffle_from(x, rank, size()); }
    template <class V> static inline V shfl_up(V x, uint by) { __meet_shuffle_up(~0u, N); return shuffle_up(x, by, size()); }
    template <class V> static inline V shfl_down(V x, uint by) { __meet_shuffle_down(~0u, N); return shuffle_down(x, by, size()); }
    template <class V> static inline V shfl_xor(V x, uint flipped) { __meet_shuffle_xor(~0u, N); return shuffle_xor(x, flipped, size()); }
    static inline uint ballot(int yes) { __meet_vote(~0u, N); return own_bits(warp_ballot(yes)); }
    static inline int any(int yes) { return ballot(yes) != 0; }
    static inline int all(int yes) { return ballot(!yes) == 0; }
    template <class V> static inline uint match_any(V x) { __meet_match(~0u, N); return own_bits(lanes_matching(x)); }
    inline operator thread_group() const { return {size()}; }
    template <class Other> inline operator thread_block_tile<N, Other>() const { return {count}; }
};
template <uint N, class G> inline thread_block_tile<N> tiled_partition(G parent) { return {(parent.size() + N - 1) / N}; }
template <class G> inline thread_group tiled_partition(G parent, uint size) { return {size}; }
inline thread_block_tile<1> this_thread() { return {1u}; }

// Some of a warp's lanes.
struct coalesced_group {
    uint lanes;
    inline uint size() const { return popcount(lanes); }
    inline uint num_threads() const { return size(); }
    inline uint thread_rank() const { return popcount(lanes & ((1u << subgroup_lane()) - 1)); }
    inline void sync() const { __subgroup_barrier(); }
    template <class V> inline V shfl(V x, uint rank) const { return from_lane(x, lane_of_rank(lanes, rank)); }
    template <class V> inline V shfl_up(V x, uint by) const { return shfl(x, thread_rank() - by * (thread_rank() >= by)); }
    template <class V> inline V shfl_down(V x, uint by) const { return shfl(x, thread_rank() + by * (thread_rank() + by < size())); }
    inline uint ballot(int yes) const { return ranks_among(warp_ballot(yes), lanes); }
    inline int any(int yes) const { return __any_sync(lanes, yes); }
    inline int all(int yes) const { return __all_sync(lanes, yes); }
};
inline coalesced_group coalesced_threads() { return {__activemask()}; }
inline uint lanes_of(coalesced_group group) { return group.lanes; }
template <class G> inline uint lanes_of(G tile) { return ~0u >> (32 - tile.size()) << tile.first_lane() & __activemask(); }
template <class G, class V> inline coalesced_group labeled_partition(G group, V label) { return {lanes_matching(label) & lanes_of(group)}; }
template <class G> inline coalesced_group binary_partition(G group, bool yes) {
    uint agreeing = warp_ballot(yes);
    return {(yes ? agreeing : ~agreeing) & lanes_of(group)};
}

template <class G> inline void sync(G group) { group.sync(); }
template <class G> inline auto thread_rank(G group) { return group.thread_rank(); }
template <class G> inline auto group_size(G group) { return group.size(); }

inline uint mask_of(coalesced_group group) { return group.lanes; }
template <class G> inline uint mask_of(G tile) { return ~0u; }
#define IS_COALESCED __is_same(G, coalesced_group)
#define IS_WHOLE_WARP(name) (__is_same(G, thread_block_tile<32>) && !__is_class(V) && __is_same(Op, name<V>))
template <class G, class V, class Op> inline V reduce(G group, V x, Op combine) {
    __meet_reduce(mask_of(group), group.size());
    return IS_WHOLE_WARP(plus) ? subgroup_add(x) : IS_WHOLE_WARP(less) ? subgroup_min(x) : IS_WHOLE_WARP(greater) ? subgroup_max(x)
        : IS_COALESCED ? fold_lanes(x, lanes_of(group), combine) : reduce_tile(x, group.size(), combine);
}
template <class G, class V, class Op> inline V inclusive_scan(G group, V x, Op combine) {
    __meet_shuffle_up(mask_of(group), group.size());
    return IS_COALESCED ? fold_lanes(x, lanes_of(group) & ~0u >> (31 - subgroup_lane()), combine) : scan_tile(x, group.size(), combine);
}
template <class G, class V, class Op> inline V exclusive_scan(G group, V x, Op combine) {
    V before = group.shfl_up(inclusive_scan(group, x, combine), 1);
    return group.thread_rank() == 0 ? V() : before;
}
template <class G, class V> inline V inclusive_scan(G group, V x) { return inclusive_scan(group, x, plus<V>()); }
template <class G, class V> inline V exclusive_scan(G group, V x) { return exclusive_scan(group, x, plus<V>()); }

}

#define WARP_REDUCTION(name, Op) \
    template <class V> inline auto __reduce_##name##_sync(uint mask, V x) { \
        __meet_reduce(mask, 32); \
        return __is_known(mask) && mask == ~0u ? subgroup_##name(+x) \
            : fold_lanes(+x, mask & __activemask(), cooperative_groups::Op<decltype(+x)>()); \
    }
WARP_REDUCTION(add, plus) WARP_REDUCTION(min, less) WARP_REDUCTION(max, greater)
WARP_REDUCTION(and, bit_and) WARP_REDUCTION(or, bit_or) WARP_REDUCTION(xor, bit_xor)

}

uint ranks_among(uint chosen, uint lanes) {
    uint ranks = 0;
    for (uint rank = 0; lanes != 0; rank++, lanes &= lanes - 1) ranks |= (chosen >> ctz(lanes) & 1) << rank;
    return ranks;
}
uint lane_of_rank(uint lanes, uint rank) {
    for (uint skipped = 0; skipped < min(rank, 32u); skipped++) lanes &= lanes - 1;
    return ctz(lanes) & 31;
}
template <class V, class Op> V reduce_tile(V x, uint width [[specialised]], Op combine) {
    for (uint step = width / 2; step > 0; step /= 2) x = combine(x, from_lane(x, subgroup_lane() ^ step));
    return x;
}
template <class V, class Op> V scan_tile(V x, uint width [[specialised]], Op combine) {
    for (uint step = 1; step < width; step *= 2) {
        V before = shuffle_up(x, step, width);
        if (subgroup_lane() % width >= step) x = combine(x, before);
    }
    return x;
}
