typedef struct { float gain; int shift; } Settings;

kernel void mix(global const float* x, global float* y, Settings settings, long count, local float* tile) {
    tile[get_local_id(0)] = x[get_global_id(0)] * settings.gain;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_global_id(0) < count) y[get_global_id(0)] = tile[get_local_size(0) - 1 - get_local_id(0)] + settings.shift;
}
