// The plans that a compilation has used last. A plan is made for the shapes of the inputs, for
// which of them are omitted, and for the values of the key inputs.
#ifndef SHIM_PLAN_CACHE_H
#define SHIM_PLAN_CACHE_H

#include "nnapi_shim/csrc/base/object.h"
#include "nnapi_shim/csrc/bridge/backend_table.h"
#include "nnapi_shim/csrc/runtime/plan.h"

// The data of a value that is present, but has no bytes to read.
#define SHIM_NO_BYTES ((void*)"")

// Immutable, but for its link.
typedef struct shim_cached_plan {
  shim_object object;
  struct shim_cached_plan* older;
  size_t bytes;         // Its own and its image's.
  shim_plan* plan;      // NULL if Python has to compute these inputs.
  shim_shape* outputs;  // Known if there is a plan.
  shim_value inputs[];  // Only key inputs have bytes.
} shim_cached_plan;

typedef struct {
  shim_cached_plan* newest;
} shim_plan_cache;

bool shim_cached_plan_suits(const shim_cached_plan* cached,
                            const ANeuralNetworksCompilation* compilation,
                            const shim_value* inputs);

// A reference to the entry for these inputs, or NULL.
shim_cached_plan* shim_plan_cache_find(ANeuralNetworksCompilation* compilation,
                                       const shim_value* inputs);

// Gives a reference to the entry for these inputs, which Python makes if it is not cached.
// Returns a ResultCode.
int shim_plan_cache_get(ANeuralNetworksCompilation* compilation, const shim_value* inputs,
                        shim_cached_plan** cached);

// Adds a plan that was made elsewhere. False when memory runs out.
bool shim_plan_cache_put(ANeuralNetworksCompilation* compilation, const shim_value* inputs,
                         shim_plan* plan, const shim_shape* outputs);

void shim_plan_cache_clear(shim_plan_cache* cache);

#endif
