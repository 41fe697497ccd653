// Scales each row to a root mean square of `gain`. One threadgroup takes one row.
#include <metal_stdlib>
using namespace metal;

struct Settings {
    uint width;
    float gain;
};

kernel void row_norm(const device float* rows [[buffer(0)]],
                     device float* scaled [[buffer(1)]],
                     constant Settings& settings [[buffer(2)]],
                     threadgroup float* sums [[threadgroup(0)]],
                     uint row [[threadgroup_position_in_grid]],
                     uint lane [[thread_position_in_threadgroup]],
                     uint lanes [[threads_per_threadgroup]]) {
    const device float* values = rows + row * settings.width;
    float sum = 0.0f;
    for (uint i = lane; i < settings.width; i += lanes) {
        sum += values[i] * values[i];
    }
    sums[lane] = sum;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    for (uint stride = lanes / 2; stride > 0; stride /= 2) {
        if (lane < stride) {
            sums[lane] += sums[lane + stride];
        }
        threadgroup_barrier(mem_flags::mem_threadgroup);
    }
    float scale = settings.gain * rsqrt(sums[0] / settings.width + 1e-6f);
    for (uint i = lane; i < settings.width; i += lanes) {
        scaled[row * settings.width + i] = values[i] * scale;
    }
}
