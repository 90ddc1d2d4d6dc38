// Builds, compiles and runs one dense layer with a ReLU. The same code runs on Android.
// docs/c-api.md shows how to build it.
#include <android/NeuralNetworks.h>
#include <stdio.h>
#include <stdlib.h>

// The library has already said on stderr what went wrong.
#define CHECK(call)                                             \
  do {                                                          \
    if ((call) != ANEURALNETWORKS_NO_ERROR) exit(EXIT_FAILURE); \
  } while (0)

enum { FEATURES = 4, UNITS = 3 };

// Operands are numbered in the order in which they are added.
enum { INPUT, WEIGHTS, BIAS, ACTIVATION, OUTPUT };

// The library does not copy a value of more than 128 bytes, so keep weights alive.
static const float weights[UNITS][FEATURES] = {{1, 1, 1, 1}, {0.5f, 0, -1, 2}, {-1, -1, 0, 0}};
static const float bias[UNITS] = {0.25f, 1, 0};

static void add_operand(ANeuralNetworksModel* model, OperandCode code, uint32_t rank,
                        const uint32_t* sizes) {
  const ANeuralNetworksOperandType type = {
      .type = code, .dimensionCount = rank, .dimensions = sizes};
  CHECK(ANeuralNetworksModel_addOperand(model, &type));
}

static ANeuralNetworksModel* build_model(void) {
  ANeuralNetworksModel* model;
  CHECK(ANeuralNetworksModel_create(&model));
  add_operand(model, ANEURALNETWORKS_TENSOR_FLOAT32, 2, (uint32_t[]){1, FEATURES});
  add_operand(model, ANEURALNETWORKS_TENSOR_FLOAT32, 2, (uint32_t[]){UNITS, FEATURES});
  add_operand(model, ANEURALNETWORKS_TENSOR_FLOAT32, 1, (uint32_t[]){UNITS});
  add_operand(model, ANEURALNETWORKS_INT32, 0, NULL);
  add_operand(model, ANEURALNETWORKS_TENSOR_FLOAT32, 2, (uint32_t[]){1, UNITS});

  const int32_t relu = ANEURALNETWORKS_FUSED_RELU;
  CHECK(ANeuralNetworksModel_setOperandValue(model, WEIGHTS, weights, sizeof weights));
  CHECK(ANeuralNetworksModel_setOperandValue(model, BIAS, bias, sizeof bias));
  CHECK(ANeuralNetworksModel_setOperandValue(model, ACTIVATION, &relu, sizeof relu));

  const uint32_t inputs[] = {INPUT, WEIGHTS, BIAS, ACTIVATION}, outputs[] = {OUTPUT};
  CHECK(ANeuralNetworksModel_addOperation(model, ANEURALNETWORKS_FULLY_CONNECTED, 4, inputs, 1,
                                          outputs));
  CHECK(ANeuralNetworksModel_identifyInputsAndOutputs(model, 1, inputs, 1, outputs));
  CHECK(ANeuralNetworksModel_finish(model));
  return model;
}

int main(void) {
  ANeuralNetworksModel* model = build_model();

  ANeuralNetworksCompilation* compilation;
  CHECK(ANeuralNetworksCompilation_create(model, &compilation));
  CHECK(ANeuralNetworksCompilation_finish(compilation));

  const float input[FEATURES] = {1, 2, 3, 4};
  float output[UNITS];
  ANeuralNetworksExecution* execution;
  CHECK(ANeuralNetworksExecution_create(compilation, &execution));
  CHECK(ANeuralNetworksExecution_setInput(execution, 0, NULL, input, sizeof input));
  CHECK(ANeuralNetworksExecution_setOutput(execution, 0, NULL, output, sizeof output));
  CHECK(ANeuralNetworksExecution_compute(execution));
  printf("%g %g %g\n", output[0], output[1], output[2]);

  ANeuralNetworksExecution_free(execution);
  ANeuralNetworksCompilation_free(compilation);
  ANeuralNetworksModel_free(model);
  return EXIT_SUCCESS;
}
