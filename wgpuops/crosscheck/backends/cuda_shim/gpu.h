// What goes in front of a kernel for NVRTC. The types and functions of CUDA itself are NVIDIA's own.
#pragma once
#ifdef SHIM_HALVES
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif
#ifdef SHIM_GROUPS
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#endif
#include "describe.h"
#include "promotions.h"

#define SHIM_ENTRY __global__
