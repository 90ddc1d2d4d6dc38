#ifndef SHIM_COMPILATION_H
#define SHIM_COMPILATION_H

#include "nnapi_shim/csrc/api/extension_calls.h"
#include "nnapi_shim/csrc/api/model.h"
#include "nnapi_shim/csrc/api/plan_cache.h"

struct ANeuralNetworksCompilation {
  shim_object object;
  ANeuralNetworksModel* model;
  shim_build_state state;
  bool is_in_python;  // Python has been asked to compile it.

  shim_compile_options options;  // A thread count of 0 means that none was asked for.
  int32_t preference;
  uint64_t timeout_ns;
  shim_attributes* attributes;

  shim_observer observer;
  shim_workspaces* workspaces;
  shim_plan_cache plans;
  bool has_key_inputs;
  bool is_key_input[];  // Whether a plan depends on each input's value.
};

// All return a ResultCode.
int shim_compilation_check_open(const ANeuralNetworksCompilation* compilation);
int shim_compilation_check_finished(const ANeuralNetworksCompilation* compilation);

// Timing, deadlines and attributes are only for a compilation that names exactly one device.
int shim_compilation_check_one_device(const ANeuralNetworksCompilation* compilation);

// A reference to the cached entry for inputs of these shapes, if they decide it and it has a plan.
shim_cached_plan* shim_compilation_find_plan(ANeuralNetworksCompilation* compilation,
                                             const shim_shape* inputs);

// A finished compilation with one plan, made for these shapes of the inputs and then the outputs.
// NULL when memory runs out.
ANeuralNetworksCompilation* shim_compilation_of_plan(ANeuralNetworksModel* model, shim_plan* plan,
                                                     const shim_shape* shapes);

// See client_calls.h.
int shim_plan_ahead(ANeuralNetworksCompilation* compilation, const shim_shape* inputs);
bool shim_planned_shapes(ANeuralNetworksCompilation* compilation, const shim_shape* inputs,
                         shim_shape* outputs);
void shim_swap_workspaces(ANeuralNetworksCompilation* a, ANeuralNetworksCompilation* b);
int shim_describe(ANeuralNetworksCompilation* compilation, const shim_shape* inputs,
                  shim_receiver receive);
void shim_observe(ANeuralNetworksCompilation* compilation, shim_observer observer);

#endif
