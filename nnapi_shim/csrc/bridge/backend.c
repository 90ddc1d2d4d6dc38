#include "nnapi_shim/csrc/bridge/backend.h"

#include "nnapi_shim/csrc/base/shortage.h"
#include "nnapi_shim/csrc/runtime/plan.h"

static void refuse(const char* cause) { SHIM_REFUSE(OP_FAILED, "%s", cause); }

static void retain_plan(void* plan, void** holder) { shim_plan_retain(*holder = plan); }

shim_backend_table shim_backend = {.refuse = refuse,
                                   .blame_memory = shim_blame_memory,
                                   .explain = shim_note_refusal,
                                   .retain_plan = retain_plan};

int shim_backend_enter(shim_python_visit* visit) {
  static shim_python_module module = {.name = "nnapi_shim.abi", .table = &shim_backend};
  return shim_python_enter(&module, visit);
}

void shim_backend_forget(const void* handle) {
  shim_python_visit visit;
  if (!shim_python_enter_if_running(&visit)) return;
  shim_backend.forget(handle);
  shim_python_leave(&visit);
}
