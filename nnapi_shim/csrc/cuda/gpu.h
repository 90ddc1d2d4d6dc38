// What Python may know of the GPU.
#ifndef SHIM_CUDA_GPU_H
#define SHIM_CUDA_GPU_H

#include "nnapi_shim/csrc/base/run_result.h"

typedef struct {
  int capability;  // 90 for compute capability 9.0.
  int multiprocessors;
  int shared_bytes;                       // The most that one block may have.
  int reserved_shared_bytes;              // What the driver takes besides, for each block.
  int resident_threads, resident_blocks;  // The most that a multiprocessor holds at once.
} shim_gpu;

// Starts CUDA, unless that has been done.
shim_run_result shim_gpu_open(shim_gpu* gpu);

#endif
