// Calls the Python side of the C API.
#ifndef SHIM_BACKEND_H
#define SHIM_BACKEND_H

#include "nnapi_shim/csrc/base/refusal.h"
#include "nnapi_shim/csrc/bridge/backend_table.h"
#include "nnapi_shim/csrc/python/entry.h"

// Calls a function of the table within a visit to Python, and evaluates to its ResultCode.
#define SHIM_BACKEND(function, ...)                 \
  __extension__({                                   \
    shim_python_visit visit;                        \
    int visited = shim_backend_enter(&visit);       \
    if (visited == SHIM_OK) {                       \
      visited = shim_backend.function(__VA_ARGS__); \
      shim_python_leave(&visit);                    \
    }                                               \
    visited;                                        \
  })

extern shim_backend_table shim_backend;

int shim_backend_enter(shim_python_visit* visit);

// Drops what Python holds for a handle, unless Python has shut down.
void shim_backend_forget(const void* handle);

#endif
