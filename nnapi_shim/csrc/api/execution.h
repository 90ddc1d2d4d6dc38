// An execution: execution.c sets it up, arguments.c binds its buffers, compute.c runs it and
// event.c runs it on a thread. Every function here that returns an int returns a ResultCode.
#ifndef SHIM_EXECUTION_H
#define SHIM_EXECUTION_H

#include "nnapi_shim/csrc/api/compilation.h"
#include "nnapi_shim/csrc/api/memory.h"

typedef enum { SHIM_PREPARING, SHIM_COMPUTING, SHIM_COMPLETED } shim_execution_state;

// An input or an output.
typedef struct {
  bool is_set;
  void* data;   // NULL if it is omitted.
  size_t size;  // Without padding. For an output of unknown shape, all of the buffer.
  ANeuralNetworksMemory* memory;
  shim_shape declared;

  shim_blob* staging;  // Stands in for a buffer that the plan cannot use.

  // Of an output, once computed.
  shim_shape actual;
  size_t actual_size;
  bool is_counted;  // Only the run decides its shape. Until then it is staged, at its bound.
} shim_argument;

struct ANeuralNetworksExecution {
  shim_object object;
  ANeuralNetworksCompilation* compilation;
  _Atomic shim_execution_state state;
  int result;

  bool reusable, allows_padding, allows_empty_inputs, measures_timing, keeps_gil;
  uint64_t timeout_ns, loop_timeout_ns;
  shim_attributes* attributes;

  // Of the latest computation. Times are read only if something needs them.
  uint64_t deadline_ns;
  struct {
    uint64_t started, dependencies_met, on_device, done;
  } at_ns;

  uint32_t set_count;
  shim_value* inputs;       // What the arguments say of the inputs, as the plan cache takes it.
  shim_cached_plan* bound;  // The plan that `buffers` were chosen for.
  void** buffers;           // For each argument, its own data or its staging.
  bool has_dma_buf;
  void** on_gpu;            // For each argument, NULL or its address on the GPU.
  uintptr_t* input_bounds;  // Room to sort where the inputs start, and then where they end.
  bool has_counted_output;
  int32_t extents[SHIM_MAX_EXTENTS];  // Of that plan.
  shim_argument arguments[];          // By the position of the model's ports.
};

static inline bool shim_output_fits(const shim_argument* output) {
  return output->data == NULL || output->actual_size <= output->size;
}

int shim_execution_check_open(const ANeuralNetworksExecution* execution);

// A computation is `begin` and, if that succeeds, `end` with the result of `run` or of whatever
// kept it from running. `end` returns that result.
int shim_execution_begin(ANeuralNetworksExecution* execution);
int shim_execution_run(ANeuralNetworksExecution* execution);
int shim_execution_end(ANeuralNetworksExecution* execution, int result);

// All three on this thread, without the GIL unless it is to be kept.
int shim_execution_compute(ANeuralNetworksExecution* execution);

// Part of `run`: an input in a memory from a descriptor must have been written.
int shim_execution_check_memories(const ANeuralNetworksExecution* execution);

// Brings the deadline forward to `timeout_ns` after `from_ns`. A timeout of 0 is none.
void shim_execution_limit(ANeuralNetworksExecution* execution, uint64_t from_ns,
                          uint64_t timeout_ns);

// See client_calls.h.
bool shim_is_in_background(void);
void shim_keep_gil(ANeuralNetworksExecution* execution);

#endif
