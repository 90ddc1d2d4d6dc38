// One run of a plan, step by step. A function that returns false has left the cause in `result`.
#ifndef SHIM_INTERPRETER_H
#define SHIM_INTERPRETER_H

#include "kernels_c/float_mode.h"
#include "nnapi_shim/csrc/runtime/loader.h"

typedef struct {
  const shim_plan* plan;
  const shim_run_request* request;
  shim_workspaces* workspaces;
  shim_blob* borrowed;
  void* workspace;  // The bytes of `borrowed`: the arena, then each thread's scratch.
  nk_float_mode host_mode;
  bool has_pool;
  const shim_step* step;  // Whose tiles are running,
  int64_t first_tile;     // and the one that the pool calls 0.
  int64_t iteration;
  uint64_t next_asking_ns;  // Of `is_interrupted`. 0 before the first WHILE.
  _Atomic nk_status kernel_status;
  shim_run_result result;
} shim_run;

// Borrows a workspace and sets the floating-point mode. If it succeeds, shim_run_end must follow.
bool shim_run_begin(shim_run* run, const shim_plan* plan, shim_workspaces* workspaces,
                    const shim_run_request* request);
void shim_run_end(shim_run* run);

// `count` includes nested steps.
bool shim_run_steps(shim_run* run, const shim_step* step, uint32_t count);

// `times` is NULL, or as in shim_gpu_request.
bool shim_run_on_gpu(shim_run* run, const shim_step* step, shim_section_time* times);

#endif
