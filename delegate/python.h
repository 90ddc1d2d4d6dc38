// Calls into the plugin's Python half, through the interpreter that our NNAPI library looks after.
#ifndef DELEGATE_PYTHON_H
#define DELEGATE_PYTHON_H

#include "delegate/bridge.h"
#include "nnapi_shim/csrc/bridge/private.h"

// Our library, which lies beside this one. NULL, with the cause in `failure`, if it will not load.
const shim_private* open_runtime(delegate_failure* failure);

// The same, once it has been opened, as it has wherever a delegate exists.
extern const shim_private* _Atomic runtime;

// Its functions.
nnapi_functions runtime_functions(void);

// Returns NULL, with the cause in `failure`, or the callbacks, for use until python_leave.
const delegate_callbacks* python_enter(shim_python_visit* visit, delegate_failure* failure);
void python_leave(shim_python_visit* visit);

void python_release(void* object);

#endif
