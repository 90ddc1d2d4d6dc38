#include "nnapi_shim/csrc/python/entry.h"

#include "nnapi_shim/csrc/base/refusal.h"
#include "nnapi_shim/csrc/python/fork.h"
#include "nnapi_shim/csrc/python/interruption.h"
#include "nnapi_shim/csrc/python/stack.h"
#include "nnapi_shim/csrc/python/startup.h"
#include "nnapi_shim/csrc/python/symbols.h"
#include "nnapi_shim/csrc/python/thread_state.h"

bool shim_python_enter_if_running(shim_python_visit* visit) {
  shim_fork_pass_in();
  if (!shim_python_is_running() || shim_python_is_in_subinterpreter()) {
    shim_fork_pass_out();
    return false;
  }
  fegetenv(&visit->float_environment);
  fesetenv(FE_DFL_ENV);
  visit->gil_state = shim_py.PyGILState_Ensure();
  visit->lifted_stack_guard = shim_lift_stack_guard();
  // A host that frees objects while an exception unwinds calls us with that exception set.
  PyObject *type, *value, *traceback;
  shim_py.PyErr_Fetch(&type, &value, &traceback);
  memcpy(visit->pending_exception, (void*[]){type, value, traceback}, sizeof(void* [3]));
  return true;
}

int shim_python_enter(shim_python_module* module, shim_python_visit* visit) {
  shim_fork_pass_in();
  int result = shim_python_start(module);
  if (result == SHIM_OK && !shim_python_enter_if_running(visit)) {
    result =
        SHIM_REFUSE(OP_FAILED, "%s",
                    shim_python_is_running()
                        ? "called from a subinterpreter; only Python's main interpreter may call"
                        : "the host's Python is shutting down");
  }
  shim_fork_pass_out();
  SHIM_TRY(result);

  result = shim_python_install(module);
  if (result != SHIM_OK) shim_python_leave(visit);
  return result;
}

void shim_python_leave(shim_python_visit* visit) {
  void** pending = visit->pending_exception;
  shim_py.PyErr_Restore(pending[0], pending[1], pending[2]);
  shim_release_interruption();
  if (visit->lifted_stack_guard) shim_restore_stack_guard();
  shim_py.PyGILState_Release(visit->gil_state);
  fesetenv(&visit->float_environment);
  shim_fork_pass_out();
}

bool shim_python_is_interrupted(void) {
  shim_python_visit visit;
  if (shim_python_has_shut_down() || shim_python_start(NULL) != SHIM_OK ||
      !shim_python_enter_if_running(&visit))
    return false;
  const bool raised = shim_py.PyErr_CheckSignals() != 0;
  if (raised) shim_keep_interruption();
  shim_python_leave(&visit);
  return raised;
}

void* shim_python_pause(void) {
  return shim_python_holds_gil() ? shim_py.PyEval_SaveThread() : NULL;
}

void shim_python_resume(void* paused) {
  if (paused != NULL) shim_py.PyEval_RestoreThread(paused);
}
