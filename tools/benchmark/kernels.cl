// Kernels as people commonly write them in OpenCL, for timing translations beside their originals.
// Each reads x, a square matrix of side n, and writes y.

#define TILE 16

__kernel void axpy(__global const float4* x, __global float4* y, int n) {
    int i = get_global_id(0);
    if (i < n * n / 4) y[i] = 2.5f * x[i] + 1.0f;
}

__kernel void gelu(__global const float* x, __global float* y, int n) {
    int i = get_global_id(0);
    if (i >= n * n / 4) return;
    float4 v = vload4(i, x);
    vstore4(0.5f * v * (1.0f + tanh(0.7978846f * (v + 0.044715f * v * v * v))), i, y);
}

__kernel void blur(__global const float* x, __global float* y, int n) {
    int column = get_global_id(0), row = get_global_id(1);
    float sum = 0.0f;
    for (int down = -2; down <= 2; down++)
        for (int across = -2; across <= 2; across++)
            sum += x[clamp(row + down, 0, n - 1) * n + clamp(column + across, 0, n - 1)];
    y[row * n + column] = sum / 25.0f;
}

__kernel void transpose(__global const float* x, __global float* y, int n) {
    __local float tile[TILE][TILE + 1];
    int across = get_local_id(0), down = get_local_id(1);
    tile[down][across] = x[get_global_id(1) * n + get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    y[(get_group_id(0) * TILE + down) * n + get_group_id(1) * TILE + across] = tile[across][down];
}

__kernel void row_sums(__global const float* x, __global float* y, int n) {
    __local float sums[256];
    int thread = get_local_id(0), row = get_group_id(0);
    float sum = 0.0f;
    for (int column = thread; column < n; column += 256) sum += x[row * n + column];
    sums[thread] = sum;
    for (int step = 128; step > 0; step >>= 1) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (thread < step) sums[thread] += sums[thread + step];
    }
    if (thread == 0) y[row] = sums[0];
}

__kernel void tiled_matmul(__global const float* x, __global float* y, int n) {
    __local float left[TILE][TILE], right[TILE][TILE];
    int across = get_local_id(0), down = get_local_id(1), column = get_global_id(0), row = get_global_id(1);
    float sum = 0.0f;
    for (int start = 0; start < n; start += TILE) {
        left[down][across] = x[row * n + start + across];
        right[down][across] = x[(start + down) * n + column];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; k++) sum += left[down][k] * right[k][across];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    y[row * n + column] = sum;
}

__kernel void gravity(__global const float4* x, __global float4* y, int n) {
    float3 here = x[get_global_id(0)].xyz, pull = (float3)(0.0f);
    for (int other = 0; other < n; other++) {
        float3 apart = x[other].xyz - here;
        float nearness = rsqrt(dot(apart, apart) + 0.01f);
        pull += apart * (x[other].w * nearness * nearness * nearness);
    }
    y[get_global_id(0)] = (float4)(pull, 0.0f);
}
