#include "factor.h"
kernel void scale(global float* x, float2 shift, local float* unused) { x[get_global_id(0)] = FACTOR * x[get_global_id(0)] + shift.y + EXTRA; }
