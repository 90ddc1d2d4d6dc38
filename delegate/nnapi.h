// The NNAPI functions that run a compilation, from our library or from somebody else's.
#ifndef DELEGATE_NNAPI_H
#define DELEGATE_NNAPI_H

#include <android/NeuralNetworksExtensions.h>

#include "delegate/bridge.h"

#define NNAPI_FUNCTIONS(X)                \
  X(Burst_create)                         \
  X(Burst_free)                           \
  X(Event_free)                           \
  X(Event_wait)                           \
  X(Execution_addExtensionAttribute)      \
  X(Execution_burstCompute)               \
  X(Execution_compute)                    \
  X(Execution_create)                     \
  X(Execution_free)                       \
  X(Execution_getOutputOperandDimensions) \
  X(Execution_getOutputOperandRank)       \
  X(Execution_setInput)                   \
  X(Execution_setLoopTimeout)             \
  X(Execution_setOutput)                  \
  X(Execution_setReusable)                \
  X(Execution_setTimeout)                 \
  X(Execution_startCompute)

#define NNAPI_MEMBER(name) __typeof__(ANeuralNetworks##name)* name;

// A function that the library lacks is NULL.
typedef struct {
  NNAPI_FUNCTIONS(NNAPI_MEMBER)
  const shim_client_calls* ours;  // NULL for any other library.
} nnapi_functions;

// The library must be loaded already, and stay so.
bool nnapi_bind(nnapi_functions* nnapi, const char* path, delegate_failure* failure);

// Whether `code`, which `function` returned, means success. If not, `failure` says why.
bool nnapi_check(const nnapi_functions* nnapi, const char* function, int code,
                 delegate_failure* failure);

// Calls a function of the table and checks its result. One that the library lacks fails.
#define NNAPI_CALL(nnapi, failure, name, ...) \
  nnapi_check(nnapi, #name, (nnapi)->name ? (nnapi)->name(__VA_ARGS__) : NNAPI_IS_MISSING, failure)
#define NNAPI_IS_MISSING (-1)

#endif
