#include "nnapi_shim/csrc/python/thread_state.h"

#include "nnapi_shim/csrc/base/thread.h"
#include "nnapi_shim/csrc/python/stack.h"
#include "nnapi_shim/csrc/python/symbols.h"

// The state with which this thread holds a GIL, or NULL. PyGILState_Check would say yes to every
// thread once a second interpreter has been made.
static const PyThreadState* attached_state(void) {
  const PyThreadState* running = shim_py.PyThreadState_GetUnchecked();
#if PY_VERSION_HEX < 0x030C0000
  // Here `running` is the GIL's holder, on any thread. A subinterpreter's state may be lent to
  // another thread than it names, so the stack that its evaluation loop is on tells better.
  if (running == NULL || running == shim_py.PyGILState_GetThisThreadState()) return running;
  if (shim_py.PyInterpreterState_Head() == shim_py.PyInterpreterState_Main()) return NULL;
  const void* loop = running->cframe;
  const bool is_ours = loop == &running->root_cframe ? running->thread_id == pthread_self()
                                                     : shim_is_on_this_stack(loop);
  return is_ours ? running : NULL;
#else
  return running;
#endif
}

bool shim_python_holds_gil(void) { return shim_python_is_bound() && attached_state() != NULL; }

bool shim_python_is_in_subinterpreter(void) {
  if (!shim_python_is_bound()) return false;
  const PyThreadState* state = attached_state();
  if (state == NULL) state = shim_py.PyGILState_GetThisThreadState();
  return state != NULL && state->interp != shim_py.PyInterpreterState_Main();
}

bool shim_python_handles_signals(void) {
  return shim_python_is_bound() && shim_py.Py_IsInitialized() &&
         shim_py.PyGILState_GetThisThreadState() != NULL && shim_is_main_thread();
}
