// The process's connection to the first visible GPU. Nothing of CUDA's is loaded until it is
// opened.
#ifndef SHIM_CUDA_DRIVER_H
#define SHIM_CUDA_DRIVER_H

#include <stdbool.h>

#include "nnapi_shim/csrc/cuda/api.h"
#include "nnapi_shim/csrc/cuda/gpu.h"

#define CU_MEMBER(name, ...) cu_result (*name)(__VA_ARGS__);
typedef struct {
  CU_FUNCTIONS(CU_MEMBER)
} shim_cuda_functions;

// Both are valid once shim_gpu_enter has succeeded.
extern shim_cuda_functions cu;
extern shim_gpu shim_the_gpu;

// Whether a kernel may start before the last has ended, which await_inputs() in ptx.cuh mirrors.
static inline bool shim_gpu_overlaps_kernels(void) { return shim_the_gpu.capability >= 90; }

#define CU_TRY(call)                       \
  do {                                     \
    const cu_result tried = (call);        \
    if (tried != CU_SUCCESS) return tried; \
  } while (0)

// Opens the GPU if need be and makes its context current. Unless that fails, shim_gpu_leave must
// follow, which restores the host's own. They do not nest.
cu_result shim_gpu_enter(void);
void shim_gpu_leave(void);

// For work on what several plans or executions share. Only between enter and leave, which keeps a
// forked child away from it.
void shim_gpu_lock(void);
void shim_gpu_unlock(void);

// Memory on the GPU, which kernels may read up to the end of its last vector.
cu_result shim_gpu_allocate(void** memory, size_t size);

// These are complete when they return, and need the lock. A copy may go in any direction.
cu_result shim_gpu_copy(void* target, const void* source, size_t size);
cu_result shim_gpu_clear(void* target, size_t size);

shim_run_result shim_gpu_result(cu_result result);

#endif
