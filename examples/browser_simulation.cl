// One time step of the Gray-Scott model, on a grid that wraps around. In each cell, x is food and y is what eats it.
__kernel void react(__global const float2* now, __global float2* next, __global const float* feed,
                    __global const float* kill) {
    const int width = get_global_size(0), height = get_global_size(1);
    const int x = get_global_id(0), y = get_global_id(1);
    const float2 here = now[y * width + x];

    float2 spread = -here;
    for (int dy = -1; dy <= 1; dy++) {
        for (int dx = -1; dx <= 1; dx++) {
            const float weight = dx && dy ? 0.05f : dx || dy ? 0.2f : 0.0f;
            spread += weight * now[(y + dy + height) % height * width + (x + dx + width) % width];
        }
    }
    const float eaten = here.x * here.y * here.y;
    next[y * width + x] = here + (float2)(spread.x - eaten + *feed * (1.0f - here.x),
                                          0.5f * spread.y + eaten - (*feed + *kill) * here.y);
}
