#include "delegate/executions.h"

#include <stdlib.h>
#include <string.h>

#include "delegate/failure.h"
#include "delegate/tensors.h"
#include "nnapi_shim/csrc/api/extension.h"

static size_t binding_count(const delegate_program* program) {
  return program->input_count + program->output_count;
}

bool executions_open(executions* self, const delegate_program* program, delegate_failure* failure) {
  self->program = program;
  self->capacity = program->kept_executions > 0 ? program->kept_executions : 1;
  self->kept = calloc(self->capacity, sizeof *self->kept);
  self->kept_buffers = calloc(self->capacity * binding_count(program), sizeof(buffer));
  if (self->kept == NULL || self->kept_buffers == NULL) return fail(failure, "out of memory");
  return !program->use_burst ||
         NNAPI_CALL(program, failure, Burst_create, program->compilation, &self->burst);
}

static void discard(executions* self, uint32_t slot) {
  if (self->kept[slot] != NULL) self->program->nnapi.Execution_free(self->kept[slot]);
  self->kept[slot] = NULL;
}

void executions_close(executions* self) {
  for (uint32_t slot = 0; self->kept != NULL && slot < self->capacity; slot++) discard(self, slot);
  if (self->burst != NULL) self->program->nnapi.Burst_free(self->burst);
  free(self->kept);
  free(self->kept_buffers);
}

static bool has_empty_input(const delegate_program* program, const buffer* buffers) {
  for (uint32_t i = 0; i < program->input_count; i++) {
    if (buffers[i].length == 0) return true;
  }
  return false;
}

static bool configure(const executions* self, ANeuralNetworksExecution* execution,
                      const buffer* buffers, delegate_failure* failure) {
#define SET(what, ...) NNAPI_CALL(program, failure, Execution_##what, execution, __VA_ARGS__)
  const delegate_program* program = self->program;
  // A host that calls us with the GIL, as CompiledModel does, has no other lock.
  if (program->ours != NULL) program->ours->keep_gil(execution);
  if (program->kept_executions > 0 && !SET(setReusable, true)) return false;
  if (program->timeout_ns > 0 && !SET(setTimeout, program->timeout_ns)) return false;
  if (program->loop_timeout_ns > 0 && !SET(setLoopTimeout, program->loop_timeout_ns)) return false;
  if (has_empty_input(program, buffers) &&
      !SET(addExtensionAttribute, SHIM_EXTENSION_NAME, SHIM_ATTRIBUTE_EMPTY_INPUTS, NULL, 0)) {
    return false;
  }
  for (uint32_t i = 0; i < binding_count(program); i++) {
    const delegate_binding* binding = &program->bindings[i];
    const shim_shape shape = binding_operand_shape(binding);
    const ANeuralNetworksOperandType type = {binding->code, shape.rank, shape.sizes, binding->scale,
                                             binding->zero_point};
    const bool has_sizes = binding->shape.rank > 0 && !shape_is_empty(&shape);
    const bool is_bound = i < program->input_count
                              ? SET(setInput, i, &type, buffers[i].data, buffers[i].length)
                              : SET(setOutput, i - program->input_count, has_sizes ? &type : NULL,
                                    buffers[i].data, buffers[i].length);
    if (!is_bound) return false;
  }
  return true;
#undef SET
}

ANeuralNetworksExecution* executions_get(executions* self, const buffer* buffers,
                                         delegate_failure* failure) {
  const delegate_program* program = self->program;
  const size_t count = binding_count(program);
  for (uint32_t slot = 0; slot < program->kept_executions; slot++) {
    if (self->kept[slot] != NULL &&
        memcmp(&self->kept_buffers[slot * count], buffers, count * sizeof(buffer)) == 0) {
      return self->kept[slot];
    }
  }
  const uint32_t slot = self->next_to_replace;
  self->next_to_replace = (slot + 1) % self->capacity;
  discard(self, slot);
  memcpy(&self->kept_buffers[slot * count], buffers, count * sizeof(buffer));
  ANeuralNetworksExecution* execution;
  if (!NNAPI_CALL(program, failure, Execution_create, program->compilation, &execution)) {
    return NULL;
  }
  self->kept[slot] = execution;
  if (!configure(self, execution, buffers, failure)) discard(self, slot);
  return self->kept[slot];
}

int executions_compute(const executions* self, ANeuralNetworksExecution* execution) {
  const nnapi_functions* nnapi = &self->program->nnapi;
  if (self->burst != NULL) return nnapi->Execution_burstCompute(execution, self->burst);
  if (nnapi->Execution_compute != NULL) return nnapi->Execution_compute(execution);

  // Before feature level 3 every execution was asynchronous.
  ANeuralNetworksEvent* event;
  int code = NNAPI_TRY(self->program, Execution_startCompute, execution, &event);
  if (code != ANEURALNETWORKS_NO_ERROR) return code;
  code = nnapi->Event_wait(event);
  nnapi->Event_free(event);
  return code;
}
