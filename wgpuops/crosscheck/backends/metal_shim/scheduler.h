// What a kernel may ask of scheduler.c.
#pragma once

enum { SHIM_SIMD_WIDTH = 32, SHIM_LANE_BYTES = 32 };

// What the lanes of a SIMD-group brought to one call. Bit i of `active` says whether lane i came.
struct shim_exchange {
    unsigned active;
    char values[SHIM_SIMD_WIDTH][SHIM_LANE_BYTES];
};

#ifdef __cplusplus
extern "C" {
#endif
void shim_barrier(void);
unsigned shim_lane(void);
const struct shim_exchange* shim_meet(const void* value, unsigned size, unsigned site);
#ifdef __cplusplus
}
#endif
