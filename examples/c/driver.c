// A minimal driver: one device, "example-npu", with float32 ADD, MUL and FULLY_CONNECTED.
// docs/drivers.md shows how to build and use it.
//
// It has only the functions that nnapi-shim calls. The runtime has checked their order and each
// operation's operand types, which leaves the driver to check sizes and values.
#include <android/NeuralNetworks.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { OK = ANEURALNETWORKS_NO_ERROR, MAX_RANK = 4, MAX_INPUTS = 4 };

typedef struct {
  int32_t type;
  uint32_t rank, sizes[MAX_RANK];
  size_t elements;  // 0 if the shape is unknown, or of too high a rank.
  void* constant;
} Operand;

typedef struct {
  int32_t type;
  uint32_t inputs[MAX_INPUTS], output;
} Operation;

// The operations arrive in an order that they can run in.
struct ANeuralNetworksModel {
  Operand* operands;
  Operation* operations;
  uint32_t operand_count, operation_count;
  uint32_t *inputs, *outputs;
};

struct ANeuralNetworksCompilation {
  const ANeuralNetworksModel* model;
};

struct ANeuralNetworksExecution {
  const ANeuralNetworksModel* model;
  float* values[];  // Of each operand.
};

static int allocated(const void* pointer) { return pointer ? OK : ANEURALNETWORKS_OUT_OF_MEMORY; }

static void* copy_of(const void* data, size_t size) {
  void* copy = malloc(size);
  return copy ? memcpy(copy, data, size) : NULL;
}

// The device

static struct ANeuralNetworksDevice {
  const char *name, *version;
} npu = {"example-npu", "1.0"};

int ANeuralNetworks_getDeviceCount(uint32_t* count) {
  *count = 1;
  return OK;
}

int ANeuralNetworks_getDevice(uint32_t index, ANeuralNetworksDevice** device) {
  *device = &npu;
  return index == 0 ? OK : ANEURALNETWORKS_BAD_DATA;
}

int ANeuralNetworksDevice_getName(const ANeuralNetworksDevice* device, const char** name) {
  *name = device->name;
  return OK;
}

int ANeuralNetworksDevice_getVersion(const ANeuralNetworksDevice* device, const char** version) {
  *version = device->version;
  return OK;
}

int ANeuralNetworksDevice_getType(const ANeuralNetworksDevice* device, int32_t* type) {
  (void)device;
  *type = ANEURALNETWORKS_DEVICE_ACCELERATOR;
  return OK;
}

int ANeuralNetworksDevice_getFeatureLevel(const ANeuralNetworksDevice* device, int64_t* level) {
  (void)device;
  *level = ANEURALNETWORKS_FEATURE_LEVEL_3;
  return OK;
}

// Models

int ANeuralNetworksModel_create(ANeuralNetworksModel** model) {
  return allocated(*model = calloc(1, sizeof **model));
}

void ANeuralNetworksModel_free(ANeuralNetworksModel* model) {
  for (uint32_t i = 0; i < model->operand_count; i++) free(model->operands[i].constant);
  free(model->operands);
  free(model->operations);
  free(model->inputs);
  free(model->outputs);
  free(model);
}

int ANeuralNetworksModel_addOperand(ANeuralNetworksModel* model,
                                    const ANeuralNetworksOperandType* type) {
  Operand operand = {.type = type->type, .rank = type->dimensionCount};
  operand.elements = operand.rank > 0 && operand.rank <= MAX_RANK;
  for (uint32_t axis = 0; axis < operand.rank && axis < MAX_RANK; axis++) {
    operand.elements *= operand.sizes[axis] = type->dimensions[axis];
  }
  Operand* grown = realloc(model->operands, (model->operand_count + 1) * sizeof *grown);
  if (grown) (model->operands = grown)[model->operand_count++] = operand;
  return allocated(grown);
}

int ANeuralNetworksModel_setOperandValue(ANeuralNetworksModel* model, int32_t index,
                                         const void* data, size_t size) {
  return data ? allocated(model->operands[index].constant = copy_of(data, size)) : OK;
}

int ANeuralNetworksModel_addOperation(ANeuralNetworksModel* model,
                                      ANeuralNetworksOperationType type, uint32_t input_count,
                                      const uint32_t* inputs, uint32_t output_count,
                                      const uint32_t* outputs) {
  Operation operation = {.type = type, .output = outputs[output_count - 1]};
  for (uint32_t i = 0; i < input_count && i < MAX_INPUTS; i++) operation.inputs[i] = inputs[i];
  Operation* grown = realloc(model->operations, (model->operation_count + 1) * sizeof *grown);
  if (grown) (model->operations = grown)[model->operation_count++] = operation;
  return allocated(grown);
}

int ANeuralNetworksModel_identifyInputsAndOutputs(ANeuralNetworksModel* model, uint32_t input_count,
                                                  const uint32_t* inputs, uint32_t output_count,
                                                  const uint32_t* outputs) {
  model->inputs = copy_of(inputs, input_count * sizeof *inputs);
  model->outputs = copy_of(outputs, output_count * sizeof *outputs);
  return allocated(model->inputs ? model->outputs : NULL);
}

int ANeuralNetworksModel_finish(ANeuralNetworksModel* model) {
  (void)model;
  return OK;
}

// What the device supports

// The range that each FuseCode clamps a result to.
static const float kRanges[][2] = {{-INFINITY, INFINITY}, {0, INFINITY}, {-1, 1}, {0, 6}};

// NULL unless the activation, which is the last input, is a valid constant.
static const float* range_of(const ANeuralNetworksModel* model, const Operation* operation) {
  const int last = operation->type == ANEURALNETWORKS_FULLY_CONNECTED ? 3 : 2;
  const uint32_t* code = model->operands[operation->inputs[last]].constant;
  return code && *code <= ANEURALNETWORKS_FUSED_RELU6 ? kRanges[*code] : NULL;
}

static bool same_shape(const Operand* a, const Operand* b) {
  return a->rank == b->rank && memcmp(a->sizes, b->sizes, sizeof a->sizes) == 0;
}

static bool supports(const ANeuralNetworksModel* model, const Operation* operation) {
  const Operand* a = &model->operands[operation->inputs[0]];
  const Operand* b = &model->operands[operation->inputs[1]];
  const Operand* output = &model->operands[operation->output];
  if (output->type != ANEURALNETWORKS_TENSOR_FLOAT32 || output->elements == 0) return false;
  switch (operation->type) {
    case ANEURALNETWORKS_ADD:
    case ANEURALNETWORKS_MUL:
      return range_of(model, operation) && same_shape(a, output) && same_shape(b, output);
    case ANEURALNETWORKS_FULLY_CONNECTED: {
      const size_t units = b->sizes[0], depth = b->sizes[1], rows = output->sizes[0];
      return range_of(model, operation) && b->rank == 2 && depth > 0 &&
             a->elements == rows * depth && output->elements == rows * units &&
             model->operands[operation->inputs[2]].elements == units;
    }
    default:
      return false;
  }
}

int ANeuralNetworksModel_getSupportedOperationsForDevices(
    const ANeuralNetworksModel* model, const ANeuralNetworksDevice* const* devices,
    uint32_t device_count, bool* supported) {
  (void)devices, (void)device_count;
  for (uint32_t i = 0; i < model->operation_count; i++) {
    supported[i] = supports(model, &model->operations[i]);
  }
  return OK;
}

// Compilations. A real driver would translate the model for its hardware here.

int ANeuralNetworksCompilation_createForDevices(ANeuralNetworksModel* model,
                                                const ANeuralNetworksDevice* const* devices,
                                                uint32_t device_count,
                                                ANeuralNetworksCompilation** compilation) {
  (void)devices, (void)device_count;
  const ANeuralNetworksCompilation created = {model};
  return allocated(*compilation = copy_of(&created, sizeof created));
}

int ANeuralNetworksCompilation_finish(ANeuralNetworksCompilation* compilation) {
  const ANeuralNetworksModel* model = compilation->model;
  for (uint32_t i = 0; i < model->operation_count; i++) {
    if (!supports(model, &model->operations[i])) return ANEURALNETWORKS_BAD_DATA;
  }
  return OK;
}

void ANeuralNetworksCompilation_free(ANeuralNetworksCompilation* compilation) { free(compilation); }

// Executions

int ANeuralNetworksExecution_create(ANeuralNetworksCompilation* compilation,
                                    ANeuralNetworksExecution** created) {
  const ANeuralNetworksModel* model = compilation->model;
  ANeuralNetworksExecution* execution =
      malloc(sizeof *execution + model->operand_count * sizeof(float*));
  if (execution) {
    execution->model = model;
    for (uint32_t i = 0; i < model->operand_count; i++) {
      execution->values[i] = model->operands[i].constant;
    }
  }
  return allocated(*created = execution);
}

void ANeuralNetworksExecution_free(ANeuralNetworksExecution* execution) { free(execution); }

static int bind(ANeuralNetworksExecution* execution, uint32_t operand, const void* data,
                size_t size) {
  execution->values[operand] = (float*)data;
  const size_t needed = execution->model->operands[operand].elements * sizeof(float);
  return size == needed ? OK : ANEURALNETWORKS_BAD_DATA;
}

int ANeuralNetworksExecution_setInput(ANeuralNetworksExecution* execution, int32_t index,
                                      const ANeuralNetworksOperandType* type, const void* data,
                                      size_t size) {
  (void)type;  // It gives sizes that the model left open, and `supports` admits none.
  return bind(execution, execution->model->inputs[index], data, size);
}

int ANeuralNetworksExecution_setOutput(ANeuralNetworksExecution* execution, int32_t index,
                                       const ANeuralNetworksOperandType* type, void* data,
                                       size_t size) {
  (void)type;
  return bind(execution, execution->model->outputs[index], data, size);
}

static void run(const ANeuralNetworksModel* model, const Operation* operation, float** values) {
  const float *a = values[operation->inputs[0]], *b = values[operation->inputs[1]];
  const float* range = range_of(model, operation);
  for (size_t i = 0; i < model->operands[operation->output].elements; i++) {
    double result;
    if (operation->type == ANEURALNETWORKS_FULLY_CONNECTED) {
      const uint32_t* sizes = model->operands[operation->inputs[1]].sizes;
      const size_t depth = sizes[1], row = i / sizes[0], unit = i % sizes[0];
      result = values[operation->inputs[2]][unit];
      for (size_t k = 0; k < depth; k++) result += (double)a[row * depth + k] * b[unit * depth + k];
    } else {
      result = operation->type == ANEURALNETWORKS_ADD ? a[i] + b[i] : a[i] * b[i];
    }
    result = result < range[0] ? range[0] : result > range[1] ? range[1] : result;
    values[operation->output][i] = (float)result;
  }
}

int ANeuralNetworksExecution_compute(ANeuralNetworksExecution* execution) {
  const ANeuralNetworksModel* model = execution->model;
  size_t elements = 0;
  for (uint32_t i = 0; i < model->operation_count; i++) {
    elements += model->operands[model->operations[i].output].elements;
  }
  float *temporaries = malloc(elements * sizeof(float)), *unused = temporaries;
  if (temporaries == NULL) return ANEURALNETWORKS_OUT_OF_MEMORY;
  for (uint32_t i = 0; i < model->operation_count; i++) {
    const uint32_t output = model->operations[i].output;
    if (execution->values[output] == NULL) execution->values[output] = unused;
    unused += model->operands[output].elements;
    run(model, &model->operations[i], execution->values);
  }
  free(temporaries);
  return OK;
}
