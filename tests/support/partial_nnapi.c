// Somebody else's NNAPI: feature level 3, no extensions, and one device that lacks LOGISTIC and
// takes only fixed shapes. It has the library at REAL_LIBRARY do the work.
#include <android/NeuralNetworks.h>
#include <dlfcn.h>

#define REAL(name)                                                           \
  ((__typeof__(&ANeuralNetworks##name))dlsym(dlopen(REAL_LIBRARY, RTLD_NOW), \
                                             "ANeuralNetworks" #name))
#define FORWARD(name, parameters, ...) \
  int ANeuralNetworks##name parameters { return REAL(name)(__VA_ARGS__); }
#define FORWARD_FREE(kind) \
  void ANeuralNetworks##kind##_free(ANeuralNetworks##kind* it) { REAL(kind##_free)(it); }

typedef ANeuralNetworksModel Model;
typedef ANeuralNetworksCompilation Compilation;
typedef ANeuralNetworksExecution Execution;
typedef ANeuralNetworksOperandType Type;
typedef const ANeuralNetworksDevice* const* Devices;

// For the tests to read.
int computations, compilations, bursts, calls_beyond_level_3;

// Every operation added, in order. A model's are struck out when its address is used again.
static struct {
  const Model* model;
  ANeuralNetworksOperationType type;
} operations[1 << 16];
static size_t operation_count;

int ANeuralNetworks_getDeviceCount(uint32_t* count) {
  *count = 1;
  return 0;
}

int ANeuralNetworksDevice_getName(const ANeuralNetworksDevice* device, const char** name) {
  *name = "vendor-npu";
  return device == NULL;
}

int ANeuralNetworksDevice_getFeatureLevel(const ANeuralNetworksDevice* device, int64_t* level) {
  *level = ANEURALNETWORKS_FEATURE_LEVEL_3;
  return device == NULL;
}

int ANeuralNetworksModel_create(Model** model) {
  const int code = REAL(Model_create)(model);
  for (size_t i = 0; i < operation_count; i++) {
    if (operations[i].model == *model) operations[i].model = NULL;
  }
  return code;
}

int ANeuralNetworksModel_addOperand(Model* model, const Type* type) {
  calls_beyond_level_3 += type->type > ANEURALNETWORKS_TENSOR_QUANT8_SYMM;
  for (uint32_t axis = 0; axis < type->dimensionCount; axis++) {
    if (type->dimensions[axis] == 0) return ANEURALNETWORKS_BAD_DATA;
  }
  return REAL(Model_addOperand)(model, type);
}

int ANeuralNetworksModel_addOperation(Model* model, ANeuralNetworksOperationType type,
                                      uint32_t input_count, const uint32_t* inputs,
                                      uint32_t output_count, const uint32_t* outputs) {
  calls_beyond_level_3 += type > ANEURALNETWORKS_RESIZE_NEAREST_NEIGHBOR;
  const int code =
      REAL(Model_addOperation)(model, type, input_count, inputs, output_count, outputs);
  if (code != 0) return code;
  operations[operation_count].model = model;
  operations[operation_count++].type = type;
  return 0;
}

int ANeuralNetworksModel_getSupportedOperationsForDevices(const Model* model, Devices devices,
                                                          uint32_t count, bool* supported) {
  for (size_t i = 0; i < operation_count; i++) {
    if (operations[i].model == model) *supported++ = operations[i].type != ANEURALNETWORKS_LOGISTIC;
  }
  return model == NULL || devices == NULL || count != 1;
}

int ANeuralNetworksCompilation_finish(Compilation* compilation) {
  compilations++;
  return REAL(Compilation_finish)(compilation);
}

int ANeuralNetworksExecution_compute(Execution* execution) {
  computations++;
  return REAL(Execution_compute)(execution);
}

int ANeuralNetworksExecution_burstCompute(Execution* execution, ANeuralNetworksBurst* burst) {
  bursts++;
  return REAL(Execution_burstCompute)(execution, burst);
}

// clang-format off
FORWARD(_getDevice, (uint32_t i, ANeuralNetworksDevice** device), i, device)
FORWARD(Model_finish, (Model* m), m)
FORWARD(Model_setOperandValue, (Model* m, int32_t i, const void* data, size_t n), m, i, data, n)
FORWARD(Model_setOperandSymmPerChannelQuantParams,
        (Model* m, int32_t i, const ANeuralNetworksSymmPerChannelQuantParams* p), m, i, p)
FORWARD(Model_identifyInputsAndOutputs,
        (Model* m, uint32_t i, const uint32_t* in, uint32_t o, const uint32_t* out), m, i, in, o, out)
FORWARD(Model_relaxComputationFloat32toFloat16, (Model* m, bool allow), m, allow)
FORWARD(Compilation_create, (Model* m, Compilation** c), m, c)
FORWARD(Compilation_createForDevices, (Model* m, Devices d, uint32_t n, Compilation** c), m, d, n, c)
FORWARD(Compilation_setPreference, (Compilation* c, int32_t preference), c, preference)
FORWARD(Burst_create, (Compilation* c, ANeuralNetworksBurst** burst), c, burst)
FORWARD(Execution_create, (Compilation* c, Execution** e), c, e)
FORWARD(Execution_setInput,
        (Execution* e, int32_t i, const Type* t, const void* data, size_t n), e, i, t, data, n)
FORWARD(Execution_setOutput,
        (Execution* e, int32_t i, const Type* t, void* data, size_t n), e, i, t, data, n)
FORWARD(Execution_startCompute, (Execution* e, ANeuralNetworksEvent** event), e, event)
FORWARD(Event_wait, (ANeuralNetworksEvent* event), event)
FORWARD_FREE(Event)
FORWARD_FREE(Model)
FORWARD_FREE(Compilation)
FORWARD_FREE(Burst)
FORWARD_FREE(Execution)
