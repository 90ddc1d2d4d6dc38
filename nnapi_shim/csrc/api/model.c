#include "nnapi_shim/csrc/api/model.h"

#include <stdlib.h>
#include <string.h>

#include "nnapi_shim/csrc/api/device.h"
#include "nnapi_shim/csrc/api/memory.h"
#include "nnapi_shim/csrc/api/operand_type.h"
#include "nnapi_shim/csrc/bridge/backend.h"

struct shim_value_source {
  shim_value_source* next;
  void* object;
};

int shim_model_check_open(const ANeuralNetworksModel* model) {
  if (model->state == SHIM_OPEN) return SHIM_OK;
  return SHIM_REFUSE(BAD_STATE, "the model is %s",
                     model->state == SHIM_INVALID ? "invalid" : "finished already");
}

int shim_model_check_finished(const ANeuralNetworksModel* model) {
  if (model->state == SHIM_FINISHED) return SHIM_OK;
  return SHIM_REFUSE(BAD_STATE, "the model is %s",
                     model->state == SHIM_INVALID ? "invalid" : "not finished");
}

int shim_model_find_port(const ANeuralNetworksModel* model, bool is_output, uint32_t index,
                         uint32_t* position) {
  const uint32_t count = is_output ? model->output_count : model->input_count;
  *position = is_output ? model->input_count + index : index;
  if (index < count) return SHIM_OK;
  return SHIM_REFUSE(BAD_DATA, "the model has no %s %d, only %u", is_output ? "output" : "input",
                     (int32_t)index, count);
}

static void clean_up(void* object) {
  ANeuralNetworksModel* model = object;
  shim_backend_forget(model);
  for (shim_value_source *source = model->sources, *next; source != NULL; source = next) {
    next = source->next;
    shim_release(source->object);
    free(source);
  }
  free(model->ports);
  free(model->usual_shapes);
}

int ANeuralNetworksModel_create(ANeuralNetworksModel** model) {
  SHIM_REQUIRE(model);
  if ((*model = shim_object_create(sizeof **model, clean_up)) == NULL) {
    return ANEURALNETWORKS_OUT_OF_MEMORY;
  }
  (*model)->source_node = -1;
  const int result = SHIM_BACKEND(create_model, *model);
  if (result != SHIM_OK) {
    free(*model);
    *model = NULL;
  }
  return result;
}

void ANeuralNetworksModel_free(ANeuralNetworksModel* model) { shim_release(model); }

// Operands

int ANeuralNetworksModel_addOperand(ANeuralNetworksModel* model,
                                    const ANeuralNetworksOperandType* type) {
  SHIM_REQUIRE(model, type);
  SHIM_TRY(shim_model_check_open(model));
  SHIM_TRY(shim_operand_type_check(type));
  return SHIM_BACKEND(add_operand, model, type);
}

int ANeuralNetworksModel_setOperandValue(ANeuralNetworksModel* model, int32_t index,
                                         const void* buffer, size_t length) {
  SHIM_REQUIRE(model);
  SHIM_REQUIRE_IF(length > 0, buffer);
  SHIM_TRY(shim_model_check_open(model));
  SHIM_TRY(shim_check_array("buffer", buffer, length));
  // Android copies a large value when the model is finished, and programs have come to rely on it.
  shim_copying copying = model->borrows_values ? SHIM_COPYING_NEVER : SHIM_COPYING_AT_FINISH;
  if (length <= ANEURALNETWORKS_MAX_SIZE_OF_IMMEDIATELY_COPIED_VALUES) copying = SHIM_COPYING_NOW;
  return SHIM_BACKEND(set_value, model, index, buffer, length, copying);
}

void shim_lend_values(ANeuralNetworksModel* model) { model->borrows_values = true; }

// Keeps `object` alive with the model if `result`, that of taking a value from it, is a success.
static int keep_source(ANeuralNetworksModel* model, shim_value_source* source, const void* object,
                       int result) {
  if (result != SHIM_OK) {
    free(source);
    return result;
  }
  *source = (shim_value_source){model->sources, shim_retain(object)};
  model->sources = source;
  return SHIM_OK;
}

int ANeuralNetworksModel_setOperandValueFromMemory(ANeuralNetworksModel* model, int32_t index,
                                                   const ANeuralNetworksMemory* memory,
                                                   size_t offset, size_t length) {
  SHIM_REQUIRE(model, memory);
  SHIM_TRY(shim_model_check_open(model));
  if (memory->descriptor != NULL) {
    return SHIM_REFUSE(BAD_DATA, "a memory made from a descriptor cannot hold operand %d", index);
  }
  SHIM_TRY(shim_memory_check_region(memory, offset, length));
  // A constant does not change, so what the CPU sees of it now stays right.
  SHIM_TRY(shim_memory_begin_access(memory, false));
  SHIM_TRY(shim_memory_end_access(memory, false));
  shim_value_source* source = shim_allocate(sizeof *source);
  if (source == NULL) return ANEURALNETWORKS_OUT_OF_MEMORY;
  const int result =
      SHIM_BACKEND(set_value, model, index, memory->data + offset, length, SHIM_COPYING_NEVER);
  return keep_source(model, source, memory, result);
}

int ANeuralNetworksModel_setOperandValueFromModel(ANeuralNetworksModel* model, int32_t index,
                                                  const ANeuralNetworksModel* value) {
  SHIM_REQUIRE(model, value);
  SHIM_TRY(shim_model_check_open(model));
  if (value->state != SHIM_FINISHED) {
    return SHIM_REFUSE(BAD_STATE, "the model given for operand %d is not finished", index);
  }
  shim_value_source* source = shim_allocate(sizeof *source);
  if (source == NULL) return ANEURALNETWORKS_OUT_OF_MEMORY;
  return keep_source(model, source, value, SHIM_BACKEND(set_subgraph, model, index, value));
}

int ANeuralNetworksModel_setOperandSymmPerChannelQuantParams(
    ANeuralNetworksModel* model, int32_t index,
    const ANeuralNetworksSymmPerChannelQuantParams* channelQuant) {
  SHIM_REQUIRE(model, channelQuant);
  SHIM_TRY(shim_model_check_open(model));
  SHIM_TRY(shim_check_array("scales", channelQuant->scales, channelQuant->scaleCount));
  return SHIM_BACKEND(set_channel_scales, model, index, channelQuant->channelDim,
                      channelQuant->scaleCount, channelQuant->scales);
}

// Operations

static int check_lists(const ANeuralNetworksModel* model, uint32_t input_count,
                       const uint32_t* inputs, uint32_t output_count, const uint32_t* outputs) {
  SHIM_TRY(shim_model_check_open(model));
  SHIM_TRY(shim_check_array("inputs", inputs, input_count));
  return shim_check_array("outputs", outputs, output_count);
}

int ANeuralNetworksModel_addOperation(ANeuralNetworksModel* model,
                                      ANeuralNetworksOperationType type, uint32_t inputCount,
                                      const uint32_t* inputs, uint32_t outputCount,
                                      const uint32_t* outputs) {
  SHIM_REQUIRE(model, inputs, outputs);
  SHIM_TRY(check_lists(model, inputCount, inputs, outputCount, outputs));
  return SHIM_BACKEND(add_operation, model, type, inputCount, inputs, outputCount, outputs,
                      model->source_node);
}

int ANeuralNetworksModel_identifyInputsAndOutputs(ANeuralNetworksModel* model, uint32_t inputCount,
                                                  const uint32_t* inputs, uint32_t outputCount,
                                                  const uint32_t* outputs) {
  SHIM_REQUIRE(model, inputs, outputs);
  SHIM_TRY(check_lists(model, inputCount, inputs, outputCount, outputs));
  SHIM_TRY(SHIM_BACKEND(identify, model, inputCount, inputs, outputCount, outputs));
  model->input_count = inputCount;
  model->output_count = outputCount;
  return SHIM_OK;
}

int ANeuralNetworksModel_relaxComputationFloat32toFloat16(ANeuralNetworksModel* model, bool allow) {
  SHIM_REQUIRE(model);
  SHIM_TRY(shim_model_check_open(model));
  return SHIM_BACKEND(relax, model, allow);
}

// Finished models

int ANeuralNetworksModel_finish(ANeuralNetworksModel* model) {
  SHIM_REQUIRE(model);
  SHIM_TRY(shim_model_check_open(model));
  model->ports = shim_allocate((model->input_count + model->output_count) * sizeof(shim_port));
  if (model->ports == NULL) return ANEURALNETWORKS_OUT_OF_MEMORY;
  const int result = SHIM_BACKEND(finish_model, model, model->ports);
  model->state = result == SHIM_OK ? SHIM_FINISHED : SHIM_INVALID;
  return result;
}

int ANeuralNetworksModel_getSupportedOperationsForDevices(
    const ANeuralNetworksModel* model, const ANeuralNetworksDevice* const* devices,
    uint32_t numDevices, bool* supportedOps) {
  SHIM_REQUIRE(model, devices, supportedOps);
  if (numDevices > 0) SHIM_TRY(shim_model_check_finished(model));
  uint32_t set;
  SHIM_TRY(shim_device_set(devices, numDevices, &set));
  return SHIM_BACKEND(supported_operations, model, set, supportedOps);
}

// For front ends

void shim_begin_node(ANeuralNetworksModel* model, int32_t node) { model->source_node = node; }

int shim_infer_shapes(const ANeuralNetworksModel* model, uint32_t input_count,
                      const shim_operand_shape* inputs, uint32_t wanted_count,
                      shim_operand_shape* wanted) {
  SHIM_REQUIRE(model);
  if (model->state != SHIM_OPEN) SHIM_TRY(shim_model_check_finished(model));
  return SHIM_BACKEND(infer_shapes, model, input_count, inputs, wanted_count, wanted);
}

int shim_expect_shapes(ANeuralNetworksModel* model, const shim_shape* inputs) {
  SHIM_REQUIRE(model, inputs);
  SHIM_TRY(shim_model_check_finished(model));
  const size_t size = model->input_count * sizeof *inputs;
  shim_shape* copy = shim_allocate(size);
  if (copy == NULL) return ANEURALNETWORKS_OUT_OF_MEMORY;
  free(model->usual_shapes);
  model->usual_shapes = memcpy(copy, inputs, size);
  return SHIM_OK;
}

int shim_is_standard(const ANeuralNetworksModel* model, int32_t code, uint32_t input_count,
                     const uint32_t* inputs, uint32_t output_count, const uint32_t* outputs,
                     bool* answer) {
  SHIM_REQUIRE(model, answer);
  SHIM_TRY(shim_model_check_open(model));
  return SHIM_BACKEND(is_standard, model, code, input_count, inputs, output_count, outputs, answer);
}
