// Counts values into equal bins between `low` and `high`. Values outside go to the end bins.
#version 450

layout(local_size_x = 64) in;
layout(constant_id = 0) const int bins = 16;

layout(binding = 0) readonly buffer Values { float values[]; };
layout(binding = 1) buffer Counts { uint counts[]; };
layout(push_constant) uniform Range {
    uint count;
    float low;
    float high;
} range;

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= range.count) {
        return;
    }
    float position = (values[i] - range.low) / (range.high - range.low);
    int bin = clamp(int(floor(position * float(bins))), 0, bins - 1);
    atomicAdd(counts[bin], 1u);
}
