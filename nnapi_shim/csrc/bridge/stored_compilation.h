// A compilation's plan for some shapes, put into a store and made to run again without Python.
// The API layer implements it.
#ifndef SHIM_STORED_COMPILATION_H
#define SHIM_STORED_COMPILATION_H

#include "nnapi_shim/csrc/bridge/client_calls.h"
#include "nnapi_shim/csrc/cache/store.h"
#include "nnapi_shim/csrc/runtime/plan.h"

typedef struct {
  const char* data;
  size_t size;
} shim_span;

// The model's own constants, in the order of their addresses. A table that lies in one of them is
// stored as its place there.
typedef struct {
  shim_span* spans;
  size_t count;
} shim_spans;

// False unless the compilation has a plan for these shapes, and it was stored. A plan with steps
// on the GPU suits only one like it, so it is stored only for a caller that `knows_gpu`.
bool shim_compilation_store(ANeuralNetworksCompilation* compilation, const shim_shape* inputs,
                            shim_store* store, const shim_spans* lent, bool knows_gpu,
                            shim_digest* id);

// A compilation with that plan alone, so give it only shapes for which `planned_shapes` answers.
// NULL unless it serves these, or if any part is missing or damaged. Free it once the store is
// spoilt.
ANeuralNetworksCompilation* shim_compilation_restore(shim_store* store, const shim_spans* lent,
                                                     shim_digest id, const shim_shape* inputs);

// For a plan that Python has made of a store's records, and makes anew once those are spoilt.
void shim_plan_watch(shim_plan* plan, shim_store* store);
bool shim_plan_is_spoilt(const shim_plan* plan);  // Accepts NULL.

#endif
