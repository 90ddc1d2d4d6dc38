// How running a plan, or preparing the GPU for one, has ended.
#ifndef SHIM_RUN_RESULT_H
#define SHIM_RUN_RESULT_H

typedef enum {
  SHIM_RUN_OK,
  SHIM_RUN_OUT_OF_MEMORY,
  SHIM_RUN_TIMED_OUT,
  SHIM_RUN_FAILED,
} shim_run_status;

typedef struct {
  shim_run_status status;
  // On failure: the operations at fault, and why. Both live as long as the plan.
  const char* where;
  const char* cause;
} shim_run_result;

#endif
