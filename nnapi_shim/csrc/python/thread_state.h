// What the calling thread is to Python. These need no GIL, and are false if there is no Python.
#ifndef SHIM_PYTHON_THREAD_STATE_H
#define SHIM_PYTHON_THREAD_STATE_H

#include <stdbool.h>

// Of whichever interpreter.
bool shim_python_holds_gil(void);

// Whether asking for the GIL would deadlock, or give that of a subinterpreter. Our modules, and
// NumPy, live in the main interpreter alone.
bool shim_python_is_in_subinterpreter(void);

// Whether this is the main thread of a Python host, which alone runs Python's signal handlers.
bool shim_python_handles_signals(void);

#endif
