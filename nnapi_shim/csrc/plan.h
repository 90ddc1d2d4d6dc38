// Loads and runs plans. Nothing here enters Python.
#ifndef SHIM_PLAN_H
#define SHIM_PLAN_H

#include "nnapi_shim/csrc/blob.h"
#include "nnapi_shim/csrc/client_calls.h"
#include "nnapi_shim/csrc/plan_format.h"
#include "nnapi_shim/csrc/run_result.h"
#include "nnapi_shim/csrc/workspace.h"

typedef struct shim_plan shim_plan;

typedef struct {
  // Each has the size that the plan was made for, and is aligned to its element.
  const void* const* inputs;
  void* const* outputs;
  uint64_t deadline_ns;      // On nk_now_ns's clock; 0 for none.
  uint64_t loop_timeout_ns;  // For each WHILE.
  shim_observer observer;    // May be NULL.
  // NULL, or for each operand NULL or the address on the GPU that stands in for its buffer.
  void* const* inputs_on_gpu;
  void* const* outputs_on_gpu;
} shim_run_request;

// Copies the compiler's image and retains the constants. The plan has one reference. NULL when
// memory runs out or the image names a kernel that this build or CPU lacks.
shim_plan* shim_plan_load(const void* image, size_t size, shim_blob* const* constants,
                          size_t constant_count);
// Readies the GPU for the plan's steps there, if it has any. It must succeed before the first run.
shim_run_result shim_plan_upload(shim_plan* plan);
void shim_plan_retain(shim_plan* plan);
void shim_plan_release(shim_plan* plan);  // Accepts NULL.

// Whether only steps on the GPU touch an input or an output, so that it may lie there.
bool shim_plan_keeps_on_gpu(const shim_plan* plan, shim_space space, uint32_t index);

// Any number of threads may run one plan at once.
shim_run_result shim_plan_run(const shim_plan* plan, shim_workspaces* workspaces,
                              const shim_run_request* request);

#endif
