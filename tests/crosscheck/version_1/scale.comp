#version 450
layout(local_size_x = 2) in;
layout(constant_id = 0) const int gain = 1;
layout(binding = 0) buffer X { int x[]; };
layout(push_constant) uniform P { int add; } p;
void main() { x[gl_GlobalInvocationID.x] = x[gl_GlobalInvocationID.x] * gain + p.add; }
