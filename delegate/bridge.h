// Between the plugin's two halves: Python (nnapi_shim.tflite.callbacks) decides what to take and
// compiles it, and C runs it. Read by cffi.
#ifndef DELEGATE_BRIDGE_H
#define DELEGATE_BRIDGE_H

#include "delegate/host.h"
#include "nnapi_shim/csrc/base/log_level.h"
#include "nnapi_shim/csrc/bridge/client_calls.h"

// Ties an input or output of the NNAPI model to a tensor of the host.
typedef struct {
  int32_t tensor;    // -1 for the one-element input of a model that needs none.
  bool is_state;     // An output that replaces the tensor's value once the run has succeeded.
  shim_shape shape;  // Unknown for an output whose shape depends on data.
  uint32_t element_size;
  const ANeuralNetworksOperandType* type;  // For setInput or setOutput. May be NULL.
} delegate_binding;

// The functions that run a compilation, by their names after "ANeuralNetworks". Python finds them
// where it found those that built it. One that the library lacks is NULL.
typedef struct {
  int (*Burst_create)(ANeuralNetworksCompilation*, ANeuralNetworksBurst**);
  void (*Burst_free)(ANeuralNetworksBurst*);
  void (*Event_free)(ANeuralNetworksEvent*);
  int (*Event_wait)(ANeuralNetworksEvent*);
  int (*Execution_addExtensionAttribute)(ANeuralNetworksExecution*, const char*, uint16_t,
                                         const void*, size_t);
  int (*Execution_burstCompute)(ANeuralNetworksExecution*, ANeuralNetworksBurst*);
  int (*Execution_compute)(ANeuralNetworksExecution*);
  int (*Execution_create)(ANeuralNetworksCompilation*, ANeuralNetworksExecution**);
  void (*Execution_free)(ANeuralNetworksExecution*);
  int (*Execution_getOutputOperandDimensions)(ANeuralNetworksExecution*, int32_t, uint32_t*);
  int (*Execution_getOutputOperandRank)(ANeuralNetworksExecution*, int32_t, uint32_t*);
  int (*Execution_setInput)(ANeuralNetworksExecution*, int32_t, const ANeuralNetworksOperandType*,
                            const void*, size_t);
  int (*Execution_setLoopTimeout)(ANeuralNetworksExecution*, uint64_t);
  int (*Execution_setOutput)(ANeuralNetworksExecution*, int32_t, const ANeuralNetworksOperandType*,
                             void*, size_t);
  int (*Execution_setReusable)(ANeuralNetworksExecution*, bool);
  int (*Execution_setTimeout)(ANeuralNetworksExecution*, uint64_t);
  int (*Execution_startCompute)(ANeuralNetworksExecution*, ANeuralNetworksEvent**);
} nnapi_functions;

// A partition, compiled for the shapes that its inputs have now.
typedef struct {
  nnapi_functions nnapi;
  const shim_client_calls* ours;            // NULL unless `nnapi` is our library.
  ANeuralNetworksCompilation* compilation;  // NULL if there is nothing to compute.
  uint32_t input_count, output_count;
  const delegate_binding* bindings;  // The inputs, then the outputs.
  uint32_t kept_executions;          // 0 where an execution cannot be used twice.
  bool use_burst;
  bool has_empty_input;
  bool host_is_python;
  uint64_t timeout_ns, loop_timeout_ns;  // 0 for the library's default.
} delegate_program;

// What C does for Python.
typedef struct {
  // Has the host replace the nodes, which calls `adopt` once for each partition.
  TfLiteStatus (*replace)(TfLiteContext* context, const TfLiteIntArray* nodes,
                          TfLiteDelegate* delegate);
  void (*log)(shim_log_level level, const char* text);
  shim_log_level (*log_level)(void);
} delegate_services;

typedef struct {
  // Why a callback returned NULL or false. With our prefix it must fit a host's 1024 bytes.
  char text[1000];
  bool can_wait;  // The shapes may never be run: they are placeholders, or this is a branch.
} delegate_failure;

// What Python does for C. `plugin` and `partition` are Python objects, which live until `release`.
typedef struct {
  void* (*create)(const char* const* keys, const char* const* values, size_t count,
                  const delegate_services* services, delegate_failure* failure);
  bool (*claim)(void* plugin, TfLiteContext* context, const host_identity* host,
                TfLiteDelegate* delegate, delegate_failure* failure);
  void* (*adopt)(void* plugin, TfLiteContext* context, const TfLiteIntArray* nodes,
                 delegate_failure* failure);
  // Frees the program that it returned before, so no execution of that one may be left.
  const delegate_program* (*specialize)(void* partition, TfLiteContext* context,
                                        delegate_failure* failure);
  void (*release)(void* object);
} delegate_callbacks;

#endif
