// Between the plugin's two halves: Python (nnapi_shim.tflite.callbacks) decides what to take and
// compiles it, and C runs it. Read by cffi.
#ifndef DELEGATE_BRIDGE_H
#define DELEGATE_BRIDGE_H

#include "delegate/host.h"
#include "nnapi_shim/csrc/base/log_level.h"
#include "nnapi_shim/csrc/bridge/client_calls.h"

typedef struct delegate_file {
  struct delegate_file* next;
  char *path, *contents;
  size_t size;
} delegate_file;

// All that a delegate is told, as it was when the delegate was made. After a warm start Python may
// come to it much later, in another directory and with other files and variables.
typedef struct {
  const char **keys, **values;
  size_t count;
  char* cache_folder;        // Absolute, from the option or else the variable. NULL for none.
  char *device, *schedule;   // The variables, or NULL.
  delegate_file* schedules;  // Those that are regular files.
} delegate_request;

// A resource variable as it begins (variables.h).
typedef struct {
  int64_t number;
  uint64_t size;
  uint64_t value_size;  // Zeros make up the rest.
} delegate_variable;

// Ties an input or output of the NNAPI model to a tensor of the host. It holds no pointer.
typedef struct {
  int32_t tensor;    // -1 for a variable, and the one-element input of a model that needs none.
  int32_t variable;  // The number of a resource variable (variables.h), or -1.
  bool is_state;     // An output that replaces the tensor's value once the run has succeeded.
  shim_shape shape;  // Unknown for an output whose shape depends on data.
  uint32_t element_size;
  // The rest of its ANeuralNetworksOperandType.
  int32_t code;
  float scale;
  int32_t zero_point;
  // Hosts compute with sizes while they prepare, to learn later shapes. Such an output gets this
  // value in prepare, and the program suits only this value of such an input.
  uint32_t value_bytes;  // 0 for any other tensor.
  shim_small_value value;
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

// A partition, compiled for some shapes of its inputs.
typedef struct {
  nnapi_functions nnapi;
  const shim_client_calls* ours;            // NULL unless `nnapi` is our library.
  ANeuralNetworksCompilation* compilation;  // NULL if there is nothing to compute.
  void* owner;  // The Python object that holds the compilation, if any does.
  // From here on it can be stored.
  uint32_t kept_executions;  // 0 where an execution cannot be used twice.
  bool use_burst;
  bool host_is_python;
  bool follows_sizes;                    // It suits whatever sizes its compilation has a plan for.
  uint64_t timeout_ns, loop_timeout_ns;  // 0 for the library's default.
  uint32_t input_count, output_count;
  delegate_binding bindings[];  // The inputs, then the outputs.
} delegate_program;

// What Python has decided for a subgraph, in the form that C can repeat without it.
typedef struct {
  const TfLiteIntArray* nodes;
  const char* notes;   // For `recall`.
  const char* report;  // Lines for the log.
  // The resource variables that its nodes need: each a delegate_variable, and then its value.
  const char* variables;
  uint64_t variables_size;
} delegate_claim;

// What C does for Python.
typedef struct {
  // Keeps the claim for other interpreters of this model. Call it before `replace`, or not at all.
  void (*remember)(const delegate_claim* claim);
  // Has the host replace the nodes, which calls `adopt` once for each partition.
  TfLiteStatus (*replace)(TfLiteContext* context, const delegate_claim* claim,
                          TfLiteDelegate* delegate);
  bool (*variable_exists)(TfLiteContext* context, int32_t number);
  void (*log)(shim_log_level level, const char* text);
  shim_log_level (*log_level)(void);
} delegate_services;

typedef struct {
  // Why a callback returned NULL or false. With our prefix it must fit a host's 1024 bytes.
  char text[1000];
  bool can_wait;  // The shapes may never be run: they are placeholders, or this is a branch.
} delegate_failure;

// What Python does for C. `plugin`, `claimant` and `partition` are Python objects, which live until
// `release`.
typedef struct {
  // `can_replay` says whether its claims depend only on the options and the model.
  void* (*create)(const delegate_request* request, const delegate_services* services,
                  bool* can_replay, delegate_failure* failure);
  bool (*claim)(void* plugin, TfLiteContext* context, const host_identity* host,
                TfLiteDelegate* delegate, delegate_failure* failure);
  // Takes up a claim that C has repeated, given a snapshot's context. The result can `adopt`.
  void* (*recall)(void* plugin, TfLiteContext* context, const host_identity* host,
                  const char* notes, delegate_failure* failure);
  void* (*adopt)(void* claimant, TfLiteContext* context, const TfLiteIntArray* nodes,
                 delegate_failure* failure);
  // For the shapes that the inputs have now. The program lives until its `owner` is released.
  // While the host has yet to prepare anything, it `is_early`, and gives only what is compiled.
  const delegate_program* (*specialize)(void* partition, TfLiteContext* context, bool is_early,
                                        delegate_failure* failure);
  void (*release)(void* object);
} delegate_callbacks;

#endif
