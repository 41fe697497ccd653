// Cooperative groups: the block, and any set of lanes in one warp.
#pragma once
#include "threads.h"

namespace cooperative_groups {

// No lanes stand for the whole block.
struct thread_group {
    uint shim_lanes;

    uint size() const { return shim_lanes ? __popc(shim_lanes) : blockDim.x * blockDim.y * blockDim.z; }
    uint num_threads() const { return size(); }
    uint thread_rank() const {
        return shim_lanes ? __popc(shim_lanes & ((1u << shim_lane()) - 1)) : shim_builtins[SHIM_INDEX_IN_GROUP][0];
    }
    void sync() const { shim_lanes ? __syncwarp(shim_lanes) : __syncthreads(); }
};

struct thread_block : thread_group {
    static uint size() { return thread_group{}.size(); }
    static uint num_threads() { return size(); }
    static uint thread_rank() { return thread_group{}.thread_rank(); }
    static void sync() { __syncthreads(); }
    static dim3 group_index() { return blockIdx; }
    static dim3 thread_index() { return threadIdx; }
    static dim3 group_dim() { return blockDim; }
    static dim3 dim_threads() { return blockDim; }
};

// Blocks run one after another here, so this has no `sync`.
struct grid_group {
    static unsigned long long num_blocks() { return 1ull * gridDim.x * gridDim.y * gridDim.z; }
    static unsigned long long block_rank() { return (1ull * blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }
    static unsigned long long size() { return num_blocks() * thread_block::size(); }
    static unsigned long long num_threads() { return size(); }
    static unsigned long long thread_rank() { return block_rank() * thread_block::size() + thread_block::thread_rank(); }
    static dim3 block_index() { return blockIdx; }
    static dim3 group_dim() { return gridDim; }
    static dim3 dim_blocks() { return gridDim; }
};

struct coalesced_group : thread_group {
    uint shim_rank = 0, shim_count = 1;

    uint meta_group_rank() const { return shim_rank; }
    uint meta_group_size() const { return shim_count; }
    template <class T> T shfl(T value, uint rank) const {
        uint rest = shim_lanes;
        for (uint i = 0; i < rank % size(); i++) rest &= rest - 1;
        return shim::shuffled(shim_lanes, value, __ffs(rest) - 1);
    }
    template <class T> T shim_within(T value, uint rank) const { return shfl(value, rank < size() ? rank : thread_rank()); }
    template <class T> T shfl_up(T value, uint by) const { return shim_within(value, thread_rank() - by); }
    template <class T> T shfl_down(T value, uint by) const { return shim_within(value, thread_rank() + by); }
    template <class T> T shfl_xor(T value, uint by) const { return shim_within(value, thread_rank() ^ by); }
    int any(int vote) const { return __any_sync(shim_lanes, vote); }
    int all(int vote) const { return __all_sync(shim_lanes, vote); }
    uint ballot(int vote) const { return shim_by_rank(__ballot_sync(shim_lanes, vote)); }
    template <class T> uint match_any(T value) const { return shim_by_rank(__match_any_sync(shim_lanes, value)); }

    uint shim_by_rank(uint lanes) const {
        uint ranks = 0, rank = 0;
        for (uint lane = 0; lane < warpSize; lane++)
            if (shim_lanes >> lane & 1) ranks |= (lanes >> lane & 1) << rank++;
        return ranks;
    }
};

template <uint SIZE, class Parent = void> struct thread_block_tile : coalesced_group {
    static_assert(SIZE <= warpSize, "a tile of more than a warp needs an NVIDIA GPU");
    static constexpr uint size() { return SIZE; }
    static constexpr uint num_threads() { return SIZE; }
};

inline thread_block this_thread_block() { return {}; }
inline grid_group this_grid() { return {}; }
inline coalesced_group coalesced_threads() { return {{__activemask()}}; }
inline coalesced_group tiled_partition(const thread_group& parent, uint size) {
    uint lanes = 0, all = parent.shim_lanes ? parent.shim_lanes : ~0u, own = __popc(all & ((1u << shim_lane()) - 1));
    for (uint lane = 0, rank = 0; lane < warpSize; lane++)
        if (all >> lane & 1) lanes |= uint(rank++ / size == own / size) << lane;
    return {{lanes}, parent.thread_rank() / size, (parent.size() + size - 1) / size};
}
template <uint SIZE> thread_block_tile<SIZE> tiled_partition(const thread_group& parent) { return {tiled_partition(parent, SIZE)}; }
inline thread_block_tile<1> this_thread() { return tiled_partition<1>(this_thread_block()); }
template <class T> coalesced_group labeled_partition(const coalesced_group& parent, T label) {
    return {{__match_any_sync(parent.shim_lanes, label)}};
}
inline coalesced_group binary_partition(const coalesced_group& parent, bool side) {
    return {{__match_any_sync(parent.shim_lanes, side)}, side, 2};
}
template <class Group> void sync(const Group& group) { group.sync(); }
template <class Group> auto thread_rank(const Group& group) { return group.thread_rank(); }
template <class Group> auto group_size(const Group& group) { return group.size(); }

#define SHIM_OPERATION(name, result) template <class T> struct name { T operator()(T a, T b) const { return result; } };
SHIM_OPERATION(plus, a + b) SHIM_OPERATION(less, b < a ? b : a) SHIM_OPERATION(greater, a < b ? b : a)
SHIM_OPERATION(bit_and, a & b) SHIM_OPERATION(bit_or, a | b) SHIM_OPERATION(bit_xor, a ^ b)

template <class T, class F = plus<T>> T inclusive_scan(const coalesced_group& group, T value, F combine = {}) {
    for (uint by = 1; by < warpSize; by *= 2)
        if (T earlier = group.shfl_up(value, by); group.thread_rank() >= by) value = combine(value, earlier);
    return value;
}
template <class T, class F = plus<T>> T exclusive_scan(const coalesced_group& group, T value, F combine = {}) {
    T earlier = group.shfl_up(inclusive_scan(group, value, combine), 1);
    return group.thread_rank() ? earlier : T{};
}
template <class T, class F> auto reduce(const coalesced_group& group, T value, F combine) {
    return group.shfl(inclusive_scan(group, decltype(combine(value, value))(value), combine), group.size() - 1);
}
template <uint SIZE, class Parent, class T, class F> auto reduce(const thread_block_tile<SIZE, Parent>& tile, T value, F combine) {
    decltype(combine(value, value)) total = value;
    for (uint by = SIZE / 2; by; by /= 2) total = combine(total, tile.shfl_xor(total, by));
    return total;
}

}  // namespace cooperative_groups
