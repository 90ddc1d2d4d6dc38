#include "nnapi_shim/csrc/api/execution.h"

#include "nnapi_shim/csrc/base/refusal.h"

#define SECOND_NS UINT64_C(1000000000)

uint64_t ANeuralNetworks_getDefaultLoopTimeout(void) { return 2 * SECOND_NS; }

uint64_t ANeuralNetworks_getMaximumLoopTimeout(void) { return 15 * SECOND_NS; }

int shim_execution_check_open(const ANeuralNetworksExecution* execution) {
  if (execution->state == SHIM_PREPARING) return SHIM_OK;
  return SHIM_REFUSE(BAD_STATE, "the execution has been started already");
}

static void clean_up(void* object) {
  ANeuralNetworksExecution* execution = object;
  const ANeuralNetworksModel* model = execution->compilation->model;
  for (uint32_t i = 0; i < model->input_count + model->output_count; i++) {
    shim_release(execution->arguments[i].memory);
    shim_blob_release(execution->arguments[i].staging);
  }
  shim_attributes_free(execution->attributes);
  shim_release(execution->bound);
  shim_release(execution->compilation);
}

// One allocation, since some clients make an execution for each inference.
int ANeuralNetworksExecution_create(ANeuralNetworksCompilation* compilation,
                                    ANeuralNetworksExecution** execution) {
  if (execution != NULL) *execution = NULL;
  SHIM_REQUIRE(compilation, execution);
  SHIM_TRY(shim_compilation_check_finished(compilation));
  const size_t inputs = compilation->model->input_count;
  const size_t ports = inputs + compilation->model->output_count;
  ANeuralNetworksExecution* created =
      shim_object_create(sizeof *created + ports * (sizeof(shim_argument) + 2 * sizeof(void*)) +
                             inputs * (2 * sizeof(uintptr_t) + sizeof(shim_value)),
                         clean_up);
  if (created == NULL) return ANEURALNETWORKS_OUT_OF_MEMORY;
  created->buffers = (void**)(created->arguments + ports);
  created->on_gpu = created->buffers + ports;
  created->input_bounds = (uintptr_t*)(created->on_gpu + ports);
  created->inputs = (shim_value*)(created->input_bounds + 2 * inputs);
  created->compilation = shim_retain(compilation);
  created->loop_timeout_ns = ANeuralNetworks_getDefaultLoopTimeout();
  *execution = created;
  return SHIM_OK;
}

void ANeuralNetworksExecution_free(ANeuralNetworksExecution* execution) { shim_release(execution); }

// Options

int ANeuralNetworksExecution_setReusable(ANeuralNetworksExecution* execution, bool reusable) {
  SHIM_REQUIRE(execution);
  SHIM_TRY(shim_execution_check_open(execution));
  execution->reusable = reusable;
  return SHIM_OK;
}

int ANeuralNetworksExecution_enableInputAndOutputPadding(ANeuralNetworksExecution* execution,
                                                         bool enable) {
  SHIM_REQUIRE(execution);
  SHIM_TRY(shim_execution_check_open(execution));
  if (execution->set_count > 0) return SHIM_REFUSE(BAD_STATE, "an input or output is set already");
  execution->allows_padding = enable;
  return SHIM_OK;
}

int ANeuralNetworksExecution_setMeasureTiming(ANeuralNetworksExecution* execution, bool measure) {
  SHIM_REQUIRE(execution);
  SHIM_TRY(shim_compilation_check_one_device(execution->compilation));
  SHIM_TRY(shim_execution_check_open(execution));
  execution->measures_timing = measure;
  return SHIM_OK;
}

int ANeuralNetworksExecution_setTimeout(ANeuralNetworksExecution* execution, uint64_t duration) {
  SHIM_REQUIRE(execution);
  SHIM_TRY(shim_compilation_check_one_device(execution->compilation));
  SHIM_TRY(shim_execution_check_open(execution));
  execution->timeout_ns = duration;
  return SHIM_OK;
}

int ANeuralNetworksExecution_setLoopTimeout(ANeuralNetworksExecution* execution,
                                            uint64_t duration) {
  SHIM_REQUIRE(execution);
  SHIM_TRY(shim_execution_check_open(execution));
  const uint64_t longest = ANeuralNetworks_getMaximumLoopTimeout();
  execution->loop_timeout_ns = duration < longest ? duration : longest;
  return SHIM_OK;
}

// Results

static int check_completed(const ANeuralNetworksExecution* execution, int tolerated_result) {
  if (execution->state != SHIM_COMPLETED) {
    return SHIM_REFUSE(BAD_STATE, "the execution has not completed");
  }
  if (execution->result == SHIM_OK || execution->result == tolerated_result) return SHIM_OK;
  return SHIM_REFUSE(BAD_STATE, "the execution has failed");
}

static int find_output(const ANeuralNetworksExecution* execution, int32_t index,
                       const shim_argument** output) {
  SHIM_TRY(check_completed(execution, ANEURALNETWORKS_OUTPUT_INSUFFICIENT_SIZE));
  uint32_t position;
  SHIM_TRY(shim_model_find_port(execution->compilation->model, true, index, &position));
  *output = &execution->arguments[position];
  return SHIM_OK;
}

// An answer to the question, so nothing is logged.
static int sufficiency(const shim_argument* output) {
  return shim_output_fits(output) ? SHIM_OK : ANEURALNETWORKS_OUTPUT_INSUFFICIENT_SIZE;
}

int ANeuralNetworksExecution_getOutputOperandRank(ANeuralNetworksExecution* execution,
                                                  int32_t index, uint32_t* rank) {
  SHIM_REQUIRE(execution, rank);
  const shim_argument* output;
  SHIM_TRY(find_output(execution, index, &output));
  *rank = output->actual.rank;
  return sufficiency(output);
}

int ANeuralNetworksExecution_getOutputOperandDimensions(ANeuralNetworksExecution* execution,
                                                        int32_t index, uint32_t* dimensions) {
  SHIM_REQUIRE(execution, dimensions);
  const shim_argument* output;
  SHIM_TRY(find_output(execution, index, &output));
  if (output->actual.rank == 0) return SHIM_REFUSE(BAD_DATA, "output %d is a scalar", index);
  for (int32_t i = 0; i < output->actual.rank; i++) dimensions[i] = output->actual.sizes[i];
  return sufficiency(output);
}

int ANeuralNetworksExecution_getDuration(const ANeuralNetworksExecution* execution,
                                         int32_t durationCode, uint64_t* duration) {
  SHIM_REQUIRE(execution, duration);
  if (durationCode < ANEURALNETWORKS_DURATION_ON_HARDWARE ||
      durationCode > ANEURALNETWORKS_FENCED_DURATION_IN_DRIVER) {
    return SHIM_REFUSE(BAD_DATA, "%d is not a duration code", durationCode);
  }
  *duration = UINT64_MAX;
  SHIM_TRY(check_completed(execution, SHIM_OK));
  if (!execution->measures_timing) return SHIM_REFUSE(BAD_STATE, "timing was not asked for");
  const uint64_t since[] = {
      [ANEURALNETWORKS_DURATION_ON_HARDWARE] = execution->at_ns.on_device,
      [ANEURALNETWORKS_DURATION_IN_DRIVER] = execution->at_ns.started,
      [ANEURALNETWORKS_FENCED_DURATION_ON_HARDWARE] = execution->at_ns.on_device,
      [ANEURALNETWORKS_FENCED_DURATION_IN_DRIVER] = execution->at_ns.dependencies_met,
  };
  *duration = execution->at_ns.done - since[durationCode];
  return SHIM_OK;
}
