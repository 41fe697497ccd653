// What goes in front of a kernel for NVRTC. The types and functions of CUDA itself are NVIDIA's own.
#pragma once
#ifdef SHIM_HALVES
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif
#ifdef SHIM_COMPLEX
#include <cuComplex.h>
#endif
#ifdef SHIM_TINY_FLOATS
#include <cuda_fp8.h>
#endif
#ifdef SHIM_GROUPS
// Under NVRTC these headers would make each of these a `long long`, which nvcc does not.
#define int64_t shim_int64_t
#define uint64_t shim_uint64_t
#define intptr_t shim_intptr_t
#define uintptr_t shim_uintptr_t
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#undef int64_t
#undef uint64_t
#undef intptr_t
#undef uintptr_t
#endif
#include "describe.h"
#include "promotions.h"

#define SHIM_ENTRY __global__
