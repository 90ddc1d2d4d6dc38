// NNAPI executions, each tied for good to its buffers. Hosts move tensors about (a loop swaps its
// buffers at every turn), so the latest few executions are kept.
#ifndef DELEGATE_EXECUTIONS_H
#define DELEGATE_EXECUTIONS_H

#include "delegate/nnapi.h"

typedef struct {
  void* data;
  size_t length;
} buffer;

typedef struct {
  const delegate_program* program;
  ANeuralNetworksBurst* burst;
  uint32_t capacity, next_to_replace;
  ANeuralNetworksExecution** kept;  // [capacity]
  buffer* kept_buffers;             // [capacity][bindings]
} executions;

// `self` starts zeroed. Call executions_close whether or not this succeeds.
bool executions_open(executions* self, const delegate_program* program, delegate_failure* failure);
void executions_close(executions* self);

// An execution that is ready to compute with one buffer for each binding, or NULL.
ANeuralNetworksExecution* executions_get(executions* self, const buffer* buffers,
                                         delegate_failure* failure);

// Returns a ResultCode.
int executions_compute(const executions* self, ANeuralNetworksExecution* execution);

#endif
