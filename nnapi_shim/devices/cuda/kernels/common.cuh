// What every kernel includes. Kernels include no header of CUDA's, since NVRTC's time counts.
//
// Floats are rounded as written: nothing is contracted, so write fmaf where it is meant. Denormals
// are kept, in every model: a GPU computes with them at full speed.
#pragma once

typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
typedef uint16_t half_bits;

#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)

#define WARP 32
#define ALL_LANES 0xffffffffu

// Begins the file's one kernel, whose parameters are pointers. It takes __launch_bounds__' values.
#define KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__) KERNEL_NAME
#define INLINE static __device__ __forceinline__

// nk_status, for the word that Emitter.status gives.
enum { STATUS_INDEX_OUT_OF_RANGE = 1, STATUS_DIVISION_BY_ZERO, STATUS_VALUE_OUT_OF_DOMAIN };

#include <ptx.cuh>

// This thread's number in a grid of one dimension.
INLINE uint32_t thread_index(void) { return blockIdx.x * THREADS + threadIdx.x; }
