#include "delegate/runner.h"

#include <stdlib.h>
#include <string.h>

#include "delegate/executions.h"
#include "delegate/failure.h"
#include "delegate/tensors.h"
#include "delegate/variables.h"

#define STAGING_ALIGNMENT 64
#define FIRST_GUESS_BYTES 4096

struct delegate_runner {
  const delegate_program* program;
  executions executions;
  uint32_t binding_count;
  bool may_grow;     // An output's shape depends on data.
  buffer buffers[];  // One for each binding. Those of staged outputs are ours.
};

// Stands for the data of an empty tensor, as NULL would omit the operand, and of an unused input.
static int64_t nothing;

// New state must not overwrite the old while that is being read, and the host has no room for a
// result before its size is known. Both go to a buffer of ours first.
static bool is_staged(const delegate_binding* binding) {
  return binding->is_state || binding->shape.rank < 0;
}

static size_t byte_size(const delegate_binding* binding, const shim_shape* shape) {
  size_t size = binding->element_size;
  for (int32_t axis = 0; axis < shape->rank; axis++) size *= shape->sizes[axis];
  return size;
}

static bool allocate(buffer* staging, size_t length, delegate_failure* failure) {
  void* data;
  if (posix_memalign(&data, STAGING_ALIGNMENT, length) != 0) {
    return fail(failure, "out of memory");
  }
  free(staging->data);
  *staging = (buffer){data, length};
  return true;
}

delegate_runner* runner_create(const delegate_program* program, const TfLiteContext* variables_home,
                               delegate_failure* failure) {
  const uint32_t count = program->input_count + program->output_count;
  delegate_runner* self = calloc(1, sizeof *self + count * sizeof(buffer));
  if (self == NULL) {
    fail(failure, "out of memory");
    return NULL;
  }
  self->program = program;
  self->binding_count = count;
  bool is_ready = executions_open(&self->executions, program, failure);
  for (uint32_t i = 0; is_ready && i < count; i++) {
    const delegate_binding* binding = &program->bindings[i];
    size_t length =
        binding->shape.rank < 0 ? FIRST_GUESS_BYTES : byte_size(binding, &binding->shape);
    if (length == 0 && i >= program->input_count) length = 1;  // NNAPI wants room for any output.
    self->buffers[i].length = length;
    self->may_grow |= binding->shape.rank < 0;
    if (is_staged(binding)) is_ready = allocate(&self->buffers[i], length, failure);
    if (binding->variable >= 0) {  // The library sees to an output that lies on its input.
      self->buffers[i].data = variable_data(variables_home, binding->variable, length);
      is_ready = self->buffers[i].data != NULL || fail(failure, "a variable has no storage");
    }
  }
  if (is_ready) return self;
  runner_free(self);
  return NULL;
}

void runner_free(delegate_runner* self) {
  if (self == NULL) return;
  executions_close(&self->executions);
  for (uint32_t i = 0; i < self->binding_count; i++) {
    if (is_staged(&self->program->bindings[i])) free(self->buffers[i].data);
  }
  free(self);
}

static bool find_buffers(delegate_runner* self, const TfLiteContext* context,
                         delegate_failure* failure) {
  for (uint32_t i = 0; i < self->binding_count; i++) {
    const delegate_binding* binding = &self->program->bindings[i];
    buffer* found = &self->buffers[i];
    if (is_staged(binding) || binding->variable >= 0) continue;
    if (binding->tensor < 0 || byte_size(binding, &binding->shape) == 0) {
      found->data = &nothing;
      continue;
    }
    const TfLiteTensor* tensor = &context->tensors[binding->tensor];
    if (tensor->data == NULL || tensor->bytes < found->length) {
      return fail(failure, "the host has not allocated tensor %d", binding->tensor);
    }
    found->data = tensor->data;
  }
  return true;
}

// The shape that binding `i` had in the last run, whether or not its buffer was large enough.
static shim_shape computed_shape(const delegate_runner* self, ANeuralNetworksExecution* execution,
                                 uint32_t i) {
  const nnapi_functions* nnapi = &self->program->nnapi;
  const int32_t output = i - self->program->input_count;
  uint32_t rank = 0;
  nnapi->Execution_getOutputOperandRank(execution, output, &rank);
  shim_shape shape = {.rank = rank};
  if (rank > 0) nnapi->Execution_getOutputOperandDimensions(execution, output, shape.sizes);
  return shape;
}

// Makes room for the results that did not fit. False if there are none, or there is no memory.
static bool grow(delegate_runner* self, ANeuralNetworksExecution* execution,
                 delegate_failure* failure) {
  bool has_grown = false;
  for (uint32_t i = self->program->input_count; i < self->binding_count; i++) {
    const delegate_binding* output = &self->program->bindings[i];
    if (output->shape.rank >= 0) continue;
    const shim_shape shape = computed_shape(self, execution, i);
    const size_t needed = byte_size(output, &shape);
    if (needed <= self->buffers[i].length) continue;
    // With headroom, so that a result which keeps growing is seldom computed twice.
    const size_t length = needed < UINT32_MAX / 2 ? needed + needed / 2 : needed;
    if (!allocate(&self->buffers[i], length, failure)) return false;
    has_grown = true;
  }
  return has_grown;
}

static bool deliver(const delegate_runner* self, ANeuralNetworksExecution* execution,
                    TfLiteContext* context, delegate_failure* failure) {
  for (uint32_t i = self->program->input_count; i < self->binding_count; i++) {
    const delegate_binding* output = &self->program->bindings[i];
    if (output->tensor < 0) continue;
    TfLiteTensor* tensor = &context->tensors[output->tensor];
    if (is_staged(output)) {
      const shim_shape shape =
          output->is_state ? output->shape : computed_shape(self, execution, i);
      const size_t length = byte_size(output, &shape);
      if (!tensor_resize(context, tensor, &shape) || (length > 0 && tensor->data == NULL)) {
        return fail(failure, "the host would not resize tensor %d", output->tensor);
      }
      if (length > 0) memcpy(tensor->data, self->buffers[i].data, length);
    }
    if (self->program->host_is_python) tensor_free_if_empty(tensor);
  }
  return true;
}

// That a result needs more room is nothing to tell the user. Any other failure reaches the host.
static int compute(const delegate_runner* self, ANeuralNetworksExecution* execution) {
  const shim_client_calls* ours = self->program->ours;
  if (!self->may_grow || ours == NULL) return executions_compute(&self->executions, execution);
  const bool was_muted = ours->mute_refusals(true);
  const int code = executions_compute(&self->executions, execution);
  ours->mute_refusals(was_muted);
  return code;
}

bool runner_run(delegate_runner* self, TfLiteContext* context, delegate_failure* failure) {
  if (!find_buffers(self, context, failure)) return false;
  for (;;) {
    ANeuralNetworksExecution* execution = executions_get(&self->executions, self->buffers, failure);
    if (execution == NULL) return false;
    const int code = compute(self, execution);
    if (nnapi_check(self->program, "Execution_compute", code, failure)) {
      return deliver(self, execution, context, failure);
    }
    if (code != ANEURALNETWORKS_OUTPUT_INSUFFICIENT_SIZE || !grow(self, execution, failure)) {
      return false;
    }
  }
}
