// A burst saves a driver's set-up between executions. Every execution here has that for free.
#include <stdatomic.h>

#include "nnapi_shim/csrc/api/execution.h"
#include "nnapi_shim/csrc/base/refusal.h"

struct ANeuralNetworksBurst {
  shim_object object;
  ANeuralNetworksCompilation* compilation;
  atomic_bool in_use;
};

static void clean_up_burst(void* burst) {
  shim_release(((ANeuralNetworksBurst*)burst)->compilation);
}

int ANeuralNetworksBurst_create(ANeuralNetworksCompilation* compilation,
                                ANeuralNetworksBurst** burst) {
  if (burst != NULL) *burst = NULL;
  SHIM_REQUIRE(compilation, burst);
  SHIM_TRY(shim_compilation_check_finished(compilation));
  if ((*burst = shim_object_create(sizeof **burst, clean_up_burst)) == NULL) {
    return ANEURALNETWORKS_OUT_OF_MEMORY;
  }
  (*burst)->compilation = shim_retain(compilation);
  return SHIM_OK;
}

void ANeuralNetworksBurst_free(ANeuralNetworksBurst* burst) { shim_release(burst); }

int ANeuralNetworksExecution_burstCompute(ANeuralNetworksExecution* execution,
                                          ANeuralNetworksBurst* burst) {
  SHIM_REQUIRE(execution, burst);
  if (execution->compilation != burst->compilation) {
    return SHIM_REFUSE(BAD_DATA, "the burst and the execution come from different compilations");
  }
  if (atomic_exchange(&burst->in_use, true)) return SHIM_REFUSE(BAD_STATE, "the burst is in use");
  const int result = shim_execution_compute(execution);
  burst->in_use = false;
  return result;
}
