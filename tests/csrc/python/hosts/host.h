// What the test hosts share: the example as a function, and a model that adds two vectors.
#define _GNU_SOURCE
#include <assert.h>
#include <dirent.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#define main run_example
#include "examples/c/dense.c"
#undef main

static inline int count_entries(const char* folder) {
  DIR* entries = opendir(folder);
  int count = -2;  // "." and ".."
  while (readdir(entries) != NULL) count++;
  closedir(entries);
  return count;
}

// A size of 0 is left to each execution.
static inline ANeuralNetworksCompilation* compile_sum(uint32_t size) {
  ANeuralNetworksModel* model;
  CHECK(ANeuralNetworksModel_create(&model));
  for (int i = 0; i < 3; i++) add_operand(model, ANEURALNETWORKS_TENSOR_FLOAT32, 1, &size);
  add_operand(model, ANEURALNETWORKS_INT32, 0, NULL);
  CHECK(ANeuralNetworksModel_setOperandValue(model, 3, &(int32_t){0}, sizeof(int32_t)));
  const uint32_t inputs[] = {0, 1, 3}, output = 2;
  CHECK(ANeuralNetworksModel_addOperation(model, ANEURALNETWORKS_ADD, 3, inputs, 1, &output));
  CHECK(ANeuralNetworksModel_identifyInputsAndOutputs(model, 2, inputs, 1, &output));
  CHECK(ANeuralNetworksModel_finish(model));

  ANeuralNetworksCompilation* compilation;
  CHECK(ANeuralNetworksCompilation_create(model, &compilation));
  ANeuralNetworksModel_free(model);
  CHECK(ANeuralNetworksCompilation_finish(compilation));
  return compilation;
}

static inline ANeuralNetworksExecution* prepare_sum(ANeuralNetworksCompilation* compilation,
                                                    uint32_t size, const void* a, const void* b,
                                                    void* sum) {
  const ANeuralNetworksOperandType type = {ANEURALNETWORKS_TENSOR_FLOAT32, 1, &size, 0, 0};
  ANeuralNetworksExecution* execution;
  CHECK(ANeuralNetworksExecution_create(compilation, &execution));
  CHECK(ANeuralNetworksExecution_setReusable(execution, true));
  CHECK(ANeuralNetworksExecution_setInput(execution, 0, &type, a, size * sizeof(float)));
  CHECK(ANeuralNetworksExecution_setInput(execution, 1, &type, b, size * sizeof(float)));
  CHECK(ANeuralNetworksExecution_setOutput(execution, 0, &type, sum, size * sizeof(float)));
  return execution;
}

// Doubles `size` numbers with the model, and checks the result.
static inline void check_sum(ANeuralNetworksCompilation* compilation, uint32_t size) {
  float* values = calloc(2 * size, sizeof(float));
  for (uint32_t i = 0; i < size; i++) values[i] = i;
  ANeuralNetworksExecution* execution =
      prepare_sum(compilation, size, values, values, values + size);
  CHECK(ANeuralNetworksExecution_compute(execution));
  for (uint32_t i = 0; i < size; i++) assert(values[size + i] == 2 * i);
  ANeuralNetworksExecution_free(execution);
  free(values);
}

// Large enough for the thread pool.
enum { LARGE = 1 << 19 };
