// The way into Python, whether the host has an interpreter or we have to start one.
#ifndef SHIM_PYTHON_ENTRY_H
#define SHIM_PYTHON_ENTRY_H

#include <fenv.h>
#include <stdbool.h>

// A Python module that serves a table of callbacks. Its function `install(address: int)` fills the
// table at that address with cffi callbacks, and keeps them alive. Two threads that arrive at once
// may both call it, so it must write the same callbacks each time.
typedef struct {
  const char* name;
  void* table;
  bool installed;  // Starts false. The GIL guards it.
} shim_python_module;

// What shim_python_leave gives back to the caller.
typedef struct {
  fenv_t float_environment;
  int gil_state;
  bool lifted_stack_guard;
  void* pending_exception[3];
} shim_python_visit;

// Starts Python and installs the module if need be, takes the GIL, sets the default floating-point
// mode and holds off any fork. Returns a ResultCode. After 0, call the module's callbacks and then
// shim_python_leave. After anything else (no usable interpreter, one that has shut down, or a
// call from a subinterpreter) the cause is this thread's last refusal. The caller may or may not
// hold the GIL, and visits may nest. A caller that is Python itself needs no module, and gives
// NULL.
int shim_python_enter(shim_python_module* module, shim_python_visit* visit);
void shim_python_leave(shim_python_visit* visit);

// For releasing objects: enters a running Python, or else quietly returns false.
bool shim_python_enter_if_running(shim_python_visit* visit);

// For long waits, where shim_python_handles_signals: runs the handlers of the signals that have
// come. If one raises, give up the call; the host gets that exception as the call returns.
bool shim_python_is_interrupted(void);

// Brackets a wait or a long computation: gives up the GIL if this thread holds it.
void* shim_python_pause(void);
void shim_python_resume(void* paused);

#endif
