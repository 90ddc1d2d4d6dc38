// Loads plans (loader.c), runs them (interpreter.c) and times them (profiler.c).
// Nothing here enters Python, but through `is_interrupted`.
#ifndef SHIM_PLAN_H
#define SHIM_PLAN_H

#include <stdbool.h>

#include "nnapi_shim/csrc/base/blob.h"
#include "nnapi_shim/csrc/base/run_result.h"
#include "nnapi_shim/csrc/runtime/plan_format.h"
#include "nnapi_shim/csrc/runtime/workspace.h"

typedef struct shim_plan shim_plan;

typedef struct {
  // Each has the size that the plan serves, and is aligned to its element. An output
  // overlaps no input, unless it is the very buffer of one that it is tied to.
  const void* const* inputs;
  void* const* outputs;
  uint64_t deadline_ns;      // On nk_now_ns's clock; 0 for none.
  uint64_t loop_timeout_ns;  // For each WHILE.
  // NULL, or for each operand NULL or the address on the GPU that stands in for its buffer.
  void* const* inputs_on_gpu;
  void* const* outputs_on_gpu;
  int32_t* extents;  // See api/extents.h. May be NULL for a plan that has none.
  // NULL, or asked now and then in a WHILE that has no timeout. True fails the run.
  bool (*is_interrupted)(void);
} shim_run_request;

// Copies the compiler's image and retains the constants. The plan has one reference. NULL when
// memory runs out or the image names a kernel that this build or CPU lacks.
shim_plan* shim_plan_load(const void* image, size_t size, shim_blob* const* constants,
                          size_t constant_count);
// Readies the GPU for the plan's steps there, if it has any. It must succeed before the first run.
shim_run_result shim_plan_upload(shim_plan* plan);
void shim_plan_retain(shim_plan* plan);
bool shim_plan_is_retained(const shim_plan* plan);  // By another than its maker.
void shim_plan_release(shim_plan* plan);            // Accepts NULL.

// Whether only steps on the GPU touch an input or an output, so that it may lie there.
bool shim_plan_keeps_on_gpu(const shim_plan* plan, shim_space space, uint32_t index);

// Whether the two may be one tensor there: a step reads its inputs before it writes its outputs.
bool shim_plan_ties_on_gpu(const shim_plan* plan, uint32_t input, uint32_t output);

// The inputs and outputs that may be one buffer. A run that fails may leave it half updated.
const shim_tie* shim_plan_ties(const shim_plan* plan, uint32_t* count);

// Any number of threads may run one plan at once.
shim_run_result shim_plan_run(const shim_plan* plan, shim_workspaces* workspaces,
                              const shim_run_request* request);

// The same, and after a successful run gives `observer` the time of each section.
shim_run_result shim_plan_profile(const shim_plan* plan, shim_workspaces* workspaces,
                                  const shim_run_request* request, shim_observer observer);

#endif
