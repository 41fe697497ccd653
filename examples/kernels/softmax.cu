// The softmax of each row of a matrix. One block takes one row.
#include <cfloat>
#include <cuda_runtime.h>

struct Max {
    __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

struct Sum {
    __device__ float operator()(float a, float b) const { return a + b; }
};

// Gives every thread the result. The block must be whole warps.
template <typename Op>
__device__ float block_reduce(float value, Op op) {
    __shared__ float of_warp[32];
    for (int offset = 16; offset > 0; offset /= 2) {
        value = op(value, __shfl_xor_sync(0xffffffff, value, offset));
    }
    if (threadIdx.x % warpSize == 0) {
        of_warp[threadIdx.x / warpSize] = value;
    }
    __syncthreads();
    value = of_warp[0];
    for (int warp = 1; warp < blockDim.x / warpSize; warp++) {
        value = op(value, of_warp[warp]);
    }
    return value;
}

__global__ void softmax(const float* __restrict__ scores, float* __restrict__ shares, int width) {
    const float* row = scores + blockIdx.x * width;
    float largest = -FLT_MAX, sum = 0.0f;
    for (int i = threadIdx.x; i < width; i += blockDim.x) {
        largest = fmaxf(largest, row[i]);
    }
    largest = block_reduce(largest, Max());
    for (int i = threadIdx.x; i < width; i += blockDim.x) {
        sum += expf(row[i] - largest);
    }
    sum = block_reduce(sum, Sum());
    for (int i = threadIdx.x; i < width; i += blockDim.x) {
        shares[blockIdx.x * width + i] = expf(row[i] - largest) / sum;
    }
}

// Host code may stay in the file.
cudaError_t launch_softmax(const float* scores, float* shares, int rows, int width, cudaStream_t stream) {
    softmax<<<rows, 64, 0, stream>>>(scores, shares, width);
    return cudaGetLastError();
}
