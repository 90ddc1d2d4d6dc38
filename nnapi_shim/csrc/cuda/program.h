// A plan's GPU step: copies up, one CUDA graph, copies down.
#ifndef SHIM_CUDA_PROGRAM_H
#define SHIM_CUDA_PROGRAM_H

#include <stdbool.h>

#include "nnapi_shim/csrc/base/blob.h"
#include "nnapi_shim/csrc/base/profile.h"
#include "nnapi_shim/csrc/base/run_result.h"
#include "nnapi_shim/csrc/cuda/program_format.h"

typedef struct shim_gpu_program shim_gpu_program;

// The far end of a transfer.
typedef struct {
  char* data;
  bool is_on_gpu;
} shim_gpu_operand;

typedef struct {
  shim_gpu_operand (*operand)(const void* context, uint32_t transfer);
  bool (*holds_pool)(const void* context);  // Tries to take it, so that it shares a large copy.
  const void* context;
  const int32_t* extents;
  // NULL, or where to note the times of the uploads, of each section and of the downloads.
  shim_section_time* times;
} shim_gpu_request;

// Puts the kernels and weights on the GPU, with all else that a first run needs. The image and the
// constants must outlive the program, which is to be freed even after a failure.
shim_run_result shim_gpu_program_load(const shim_gpu_header* image, shim_blob* const* constants,
                                      shim_gpu_program** program);
void shim_gpu_program_free(shim_gpu_program* program);  // Accepts NULL.

// Any number of threads may run one program at once.
shim_run_result shim_gpu_program_run(shim_gpu_program* program, const shim_gpu_request* request);

#endif
