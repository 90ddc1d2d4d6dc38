// Gives an execution its inputs and outputs.
#include "nnapi_shim/csrc/api/execution.h"
#include "nnapi_shim/csrc/api/memory_desc.h"
#include "nnapi_shim/csrc/api/operand_type.h"
#include "nnapi_shim/csrc/api/shape.h"
#include "nnapi_shim/csrc/base/refusal.h"

// An argument on its way through the checks.
typedef struct {
  ANeuralNetworksExecution* execution;
  bool is_output;
  int32_t index;
  uint32_t position;
  size_t element_size;
  bool has_size;  // Its shape is an actual one.
  shim_argument argument;
} binding;

// For a format that begins with "%s %d".
#define NAME_OF(binding) (binding)->is_output ? "output" : "input", (binding)->index

// Like Android, this looks only at the shape of `type`: PyTorch passes other scales.
static int read_shape(binding* bound, const ANeuralNetworksOperandType* type) {
  const ANeuralNetworksExecution* execution = bound->execution;
  const ANeuralNetworksModel* model = execution->compilation->model;
  SHIM_TRY(shim_execution_check_open(execution));
  SHIM_TRY(shim_model_find_port(model, bound->is_output, bound->index, &bound->position));
  const shim_port* port = &model->ports[bound->position];
  bound->element_size = port->element_size;

  shim_shape shape = port->shape;
  if (type != NULL) SHIM_TRY(shim_operand_type_check(type));
  if (type != NULL && !shim_is_scalar(port->code)) {
    SHIM_TRY(shim_shape_read(type->dimensionCount, type->dimensions, &shape));
  }
  if (!shim_shape_admits(&port->shape, &shape)) {
    return SHIM_REFUSE(BAD_DATA, "%s %d is given the shape %s, but the model declares %s",
                       NAME_OF(bound), shim_shape_text(&shape).text,
                       shim_shape_text(&port->shape).text);
  }
  const bool zero_is_empty = execution->allows_empty_inputs && !bound->is_output && type != NULL;
  bound->has_size = shim_shape_is_complete(&shape) || (zero_is_empty && shape.rank > 0);
  bound->argument.declared = shape;
  return SHIM_OK;
}

static uint64_t needed_bytes(const binding* bound) {
  return shim_shape_bytes(&bound->argument.declared, bound->element_size);
}

static int check_length(const binding* bound, size_t length) {
  if (length > SHIM_MAX_TENSOR_BYTES) {
    return SHIM_REFUSE(BAD_DATA, "%s %d has %zu bytes; the limit is %u", NAME_OF(bound), length,
                       SHIM_MAX_TENSOR_BYTES);
  }
  if (!bound->has_size) return SHIM_OK;
  const uint64_t needed = needed_bytes(bound);
  if (length == needed || (length > needed && bound->execution->allows_padding)) return SHIM_OK;
  return SHIM_REFUSE(BAD_DATA, "%s %d has %zu bytes, but its shape %s takes %zu%s", NAME_OF(bound),
                     length, shim_shape_text(&bound->argument.declared).text, (size_t)needed,
                     length > needed ? " and padding is not enabled" : "");
}

// `data` is NULL for an omitted argument.
static int bind(binding* bound, const void* data, size_t length,
                const ANeuralNetworksMemory* memory) {
  ANeuralNetworksExecution* execution = bound->execution;
  shim_argument* argument = &bound->argument;
  if (data != NULL && !bound->is_output && !bound->has_size) {
    return SHIM_REFUSE(BAD_DATA, "%s %d has the shape %s; pass a type that gives every size",
                       NAME_OF(bound), shim_shape_text(&argument->declared).text);
  }
  if (execution->arguments[bound->position].is_set) {
    return SHIM_REFUSE(BAD_STATE, "%s %d is set already", NAME_OF(bound));
  }
  if (data != NULL) SHIM_TRY(check_length(bound, length));

  argument->is_set = true;
  argument->data = (void*)data;
  argument->size = data != NULL && bound->has_size ? needed_bytes(bound) : length;
  argument->memory = shim_retain(memory);
  execution->arguments[bound->position] = *argument;
  execution->set_count++;
  execution->has_dma_buf |= memory != NULL && memory->is_dma_buf;
  if (!bound->is_output) {
    execution->inputs[bound->index] = (shim_value){argument->declared, data, argument->size};
  }
  return SHIM_OK;
}

static int bind_buffer(binding* bound, const ANeuralNetworksOperandType* type, const void* buffer,
                       size_t length) {
  SHIM_TRY(read_shape(bound, type));
  if (bound->has_size && needed_bytes(bound) == 0) return bind(bound, SHIM_NO_BYTES, length, NULL);
  SHIM_TRY(shim_check_array("buffer", buffer, length));
  return bind(bound, buffer, length, NULL);
}

// A memory from a descriptor is used whole, in one of its roles, and has a shape of its own.
static int bind_tensor(binding* bound, const ANeuralNetworksMemory* memory, size_t offset,
                       size_t length) {
  const ANeuralNetworksMemoryDesc* desc = memory->descriptor;
  if (!shim_memory_desc_has_role(desc, bound->execution->compilation, bound->position)) {
    return SHIM_REFUSE(BAD_DATA, "%s %d of this compilation is not a role of the memory",
                       NAME_OF(bound));
  }
  if (offset != 0 || length != 0) {
    return SHIM_REFUSE(BAD_DATA, "%s %d: a memory from a descriptor takes offset 0 and length 0",
                       NAME_OF(bound));
  }
  shim_shape* declared = &bound->argument.declared;
  if (!shim_shape_admits(declared, &desc->tensor.shape)) {
    return SHIM_REFUSE(BAD_DATA, "%s %d has the shape %s, but the memory has %s", NAME_OF(bound),
                       shim_shape_text(declared).text, shim_shape_text(&desc->tensor.shape).text);
  }
  if (bound->is_output) *declared = desc->tensor.shape;
  return bind(bound, memory->data, memory->size, memory);
}

static int bind_memory(binding* bound, const ANeuralNetworksOperandType* type,
                       const ANeuralNetworksMemory* memory, size_t offset, size_t length) {
  SHIM_TRY(read_shape(bound, type));
  if (memory->descriptor != NULL) return bind_tensor(bound, memory, offset, length);
  SHIM_TRY(shim_memory_check_region(memory, offset, length));
  if (bound->is_output && !memory->writable) {
    return SHIM_REFUSE(BAD_DATA, "%s %d lies in a read-only memory", NAME_OF(bound));
  }
  return bind(bound, memory->data + offset, length, memory);
}

int ANeuralNetworksExecution_setInput(ANeuralNetworksExecution* execution, int32_t index,
                                      const ANeuralNetworksOperandType* type, const void* buffer,
                                      size_t length) {
  SHIM_REQUIRE(execution);
  SHIM_REQUIRE_IF(length > 0, buffer);
  binding input = {.execution = execution, .index = index};
  return bind_buffer(&input, type, buffer, length);
}

int ANeuralNetworksExecution_setOutput(ANeuralNetworksExecution* execution, int32_t index,
                                       const ANeuralNetworksOperandType* type, void* buffer,
                                       size_t length) {
  SHIM_REQUIRE(execution);
  SHIM_REQUIRE_IF(length > 0, buffer);
  binding output = {.execution = execution, .is_output = true, .index = index};
  return bind_buffer(&output, type, buffer, length);
}

int ANeuralNetworksExecution_setInputFromMemory(ANeuralNetworksExecution* execution, int32_t index,
                                                const ANeuralNetworksOperandType* type,
                                                const ANeuralNetworksMemory* memory, size_t offset,
                                                size_t length) {
  SHIM_REQUIRE(execution, memory);
  binding input = {.execution = execution, .index = index};
  return bind_memory(&input, type, memory, offset, length);
}

int ANeuralNetworksExecution_setOutputFromMemory(ANeuralNetworksExecution* execution, int32_t index,
                                                 const ANeuralNetworksOperandType* type,
                                                 const ANeuralNetworksMemory* memory, size_t offset,
                                                 size_t length) {
  SHIM_REQUIRE(execution, memory);
  binding output = {.execution = execution, .is_output = true, .index = index};
  return bind_memory(&output, type, memory, offset, length);
}
