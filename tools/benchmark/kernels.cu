// Kernels of ten kinds as people commonly write them in CUDA, for timing translations beside their originals.
#include <cooperative_groups.h>
#include <cuda_fp16.h>

namespace cg = cooperative_groups;

#define FULL_MASK 0xffffffffu
constexpr int BLOCK = 256;
constexpr int RADIUS = 2;

__device__ __forceinline__ float warp_sum(float value) {
#pragma unroll
    for (int offset = 16; offset > 0; offset >>= 1) value += __shfl_xor_sync(FULL_MASK, value, offset);
    return value;
}

__device__ __forceinline__ float warp_max(float value) {
#pragma unroll
    for (int offset = 16; offset > 0; offset >>= 1) value = fmaxf(value, __shfl_xor_sync(FULL_MASK, value, offset));
    return value;
}

// One partial sum for each block.
template <typename T, int THREADS>
__global__ void reduce(const T* __restrict__ x, T* __restrict__ sums, int n) {
    __shared__ T partial[THREADS / 32];
    cg::thread_block block = cg::this_thread_block();
    cg::thread_block_tile<32> warp = cg::tiled_partition<32>(block);
    T sum = 0;
    for (int i = blockIdx.x * THREADS + threadIdx.x; i < n; i += gridDim.x * THREADS) sum += x[i];
    for (int offset = warp.size() / 2; offset > 0; offset /= 2) sum += warp.shfl_down(sum, offset);
    if (warp.thread_rank() == 0) partial[warp.meta_group_rank()] = sum;
    block.sync();
    if (threadIdx.x == 0) {
        for (int i = 1; i < THREADS / 32; i++) sum += partial[i];
        sums[blockIdx.x] = sum;
    }
}

// Running sums within each block's 1,024 values.
__global__ void scan(const float4* __restrict__ x, float4* __restrict__ y) {
    __shared__ float totals[BLOCK / 32];
    int i = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x % warpSize, warp = threadIdx.x / warpSize;
    float4 v = x[i];
    v.y += v.x;
    v.z += v.y;
    v.w += v.z;
    float running = v.w;
#pragma unroll
    for (int offset = 1; offset < 32; offset *= 2) {
        float earlier = __shfl_up_sync(FULL_MASK, running, offset);
        if (lane >= offset) running += earlier;
    }
    if (lane == 31) totals[warp] = running;
    __syncthreads();
    float before = running - v.w;
    for (int other = 0; other < warp; other++) before += totals[other];
    y[i] = make_float4(v.x + before, v.y + before, v.z + before, v.w + before);
}

__global__ void histogram(const unsigned int* __restrict__ words, unsigned int* counts, int n) {
    __shared__ unsigned int own[256];
    own[threadIdx.x] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) {
        unsigned int word = words[i];
        atomicAdd(&own[word & 0xff], 1);
        atomicAdd(&own[(word >> 8) & 0xff], 1);
        atomicAdd(&own[(word >> 16) & 0xff], 1);
        atomicAdd(&own[word >> 24], 1);
    }
    __syncthreads();
    atomicAdd(&counts[threadIdx.x], own[threadIdx.x]);
}

template <int TILE>
__global__ void matmul(const float* a, const float* b, float* c, int n) {
    __shared__ float left[TILE][TILE];
    __shared__ float right[TILE][TILE];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * TILE + ty, column = blockIdx.x * TILE + tx;
    float sum = 0.0f;
    for (int start = 0; start < n; start += TILE) {
        left[ty][tx] = a[row * n + start + tx];
        right[ty][tx] = b[(start + ty) * n + column];
        __syncthreads();
#pragma unroll
        for (int k = 0; k < TILE; k++) sum += left[ty][k] * right[k][tx];
        __syncthreads();
    }
    c[row * n + column] = sum;
}

__constant__ float weights[2 * RADIUS + 1][2 * RADIUS + 1];

__global__ void stencil(const float* __restrict__ x, float* __restrict__ y, int width, int height) {
    __shared__ float tile[16 + 2 * RADIUS][16 + 2 * RADIUS];
    int left = blockIdx.x * 16, top = blockIdx.y * 16;
    for (int down = threadIdx.y; down < 16 + 2 * RADIUS; down += 16) {
        for (int across = threadIdx.x; across < 16 + 2 * RADIUS; across += 16) {
            int row = min(max(top + down - RADIUS, 0), height - 1);
            int column = min(max(left + across - RADIUS, 0), width - 1);
            tile[down][across] = x[row * width + column];
        }
    }
    __syncthreads();
    float sum = 0.0f;
#pragma unroll
    for (int down = 0; down <= 2 * RADIUS; down++) {
#pragma unroll
        for (int across = 0; across <= 2 * RADIUS; across++) {
            sum += weights[down][across] * tile[threadIdx.y + down][threadIdx.x + across];
        }
    }
    y[(top + threadIdx.y) * width + left + threadIdx.x] = sum;
}

__global__ void nbody(const float4* __restrict__ bodies, float4* __restrict__ pulls, int n) {
    extern __shared__ float4 staged[];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float4 here = bodies[i];
    float3 pull = {0.0f, 0.0f, 0.0f};
    for (int start = 0; start < n; start += blockDim.x) {
        staged[threadIdx.x] = bodies[start + threadIdx.x];
        __syncthreads();
#pragma unroll 8
        for (int j = 0; j < blockDim.x; j++) {
            float4 other = staged[j];
            float dx = other.x - here.x, dy = other.y - here.y, dz = other.z - here.z;
            float nearness = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
            float strength = other.w * nearness * nearness * nearness;
            pull.x += dx * strength;
            pull.y += dy * strength;
            pull.z += dz * strength;
        }
        __syncthreads();
    }
    pulls[i] = make_float4(pull.x, pull.y, pull.z, 0.0f);
}

// Blocks of 32 x 8 threads.
__global__ void transpose(const float* __restrict__ x, float* __restrict__ y, int n) {
    __shared__ float tile[32][33];
    for (int j = 0; j < 32; j += 8) {
        tile[threadIdx.y + j][threadIdx.x] = x[(blockIdx.y * 32 + threadIdx.y + j) * n + blockIdx.x * 32 + threadIdx.x];
    }
    __syncthreads();
    for (int j = 0; j < 32; j += 8) {
        y[(blockIdx.x * 32 + threadIdx.y + j) * n + blockIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][threadIdx.y + j];
    }
}

// One warp takes one row.
__global__ void __launch_bounds__(BLOCK) softmax(const float* __restrict__ x, float* __restrict__ y, int rows, int width) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / warpSize, lane = threadIdx.x % warpSize;
    if (row >= rows) return;
    x += (size_t)row * width;
    y += (size_t)row * width;
    float largest = -3.0e38f, sum = 0.0f;
    for (int i = lane; i < width; i += warpSize) largest = fmaxf(largest, x[i]);
    largest = warp_max(largest);
    for (int i = lane; i < width; i += warpSize) sum += __expf(x[i] - largest);
    float scale = 1.0f / warp_sum(sum);
    for (int i = lane; i < width; i += warpSize) y[i] = __expf(x[i] - largest) * scale;
}

// A matrix in compressed rows times a vector. One warp takes one row.
__global__ void sparse_product(const int* __restrict__ starts, const int* __restrict__ columns,
                               const float* __restrict__ entries, const float* __restrict__ x, float* y, int rows) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) >> 5, lane = threadIdx.x & 31;
    if (row < rows) {
        float sum = 0.0f;
        for (int i = starts[row] + lane; i < starts[row + 1]; i += 32) sum += entries[i] * __ldg(&x[columns[i]]);
        sum = warp_sum(sum);
        if (lane == 0) y[row] = sum;
    }
}

__device__ __forceinline__ float gelu_of(float x) {
    return 0.5f * x * (1.0f + tanhf(0.7978846f * (x + 0.044715f * x * x * x)));
}

__global__ void gelu(const half2* __restrict__ x, half2* __restrict__ y, int pairs) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < pairs) {
        float2 v = __half22float2(x[i]);
        y[i] = __floats2half2_rn(gelu_of(v.x), gelu_of(v.y));
    }
}
