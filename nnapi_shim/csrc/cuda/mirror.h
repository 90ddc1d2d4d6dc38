// A tensor's second home, on the GPU. Its bytes cross the bus only when the stale side is read, so
// one that passes from GPU step to GPU step never does. One that the GPU never sees costs nothing.
#ifndef SHIM_CUDA_MIRROR_H
#define SHIM_CUDA_MIRROR_H

#include <stdbool.h>
#include <stddef.h>

#include "nnapi_shim/csrc/base/run_result.h"

typedef enum {
  SHIM_FRESH_ON_HOST,
  SHIM_FRESH_ON_BOTH,
  SHIM_FRESH_ON_GPU,
  SHIM_FRESH_NOWHERE,  // It holds zeros, which are written to the side that is next read.
} shim_freshness;

// Starts as zeros, but for the first two.
typedef struct {
  void* on_host;
  size_t size;
  void* _Atomic on_gpu;
  _Atomic shim_freshness freshness;
} shim_mirror;

// Readies one side to be read, or to be written whole. Many threads may ready it for reading.
shim_run_result shim_mirror_use_on_gpu(shim_mirror* mirror, bool for_writing);
shim_run_result shim_mirror_use_on_host(shim_mirror* mirror, bool for_writing);

void shim_mirror_free(shim_mirror* mirror);

#endif
