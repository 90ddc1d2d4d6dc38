// The handle of a model. The graph itself is Python's.
#ifndef SHIM_MODEL_H
#define SHIM_MODEL_H

#include <android/NeuralNetworks.h>

#include "nnapi_shim/csrc/base/object.h"
#include "nnapi_shim/csrc/bridge/backend_table.h"

typedef enum { SHIM_OPEN, SHIM_FINISHED, SHIM_INVALID } shim_build_state;

typedef struct shim_value_source shim_value_source;

struct ANeuralNetworksModel {
  shim_object object;
  shim_build_state state;
  shim_value_source* sources;  // The memories and models that its values lie in.
  bool borrows_values;
  int32_t source_node;  // Of the next operation, or -1. See `begin_node` in client_calls.h.
  uint32_t input_count, output_count;
  shim_port* ports;          // Once finished: the inputs, and after them the outputs.
  shim_shape* usual_shapes;  // Of the inputs, or NULL.
};

// All return a ResultCode.
int shim_model_check_open(const ANeuralNetworksModel* model);
int shim_model_check_finished(const ANeuralNetworksModel* model);

// Gives the position of an input or an output among the ports.
int shim_model_find_port(const ANeuralNetworksModel* model, bool is_output, uint32_t index,
                         uint32_t* position);

// See client_calls.h.
void shim_lend_values(ANeuralNetworksModel* model);
void shim_begin_node(ANeuralNetworksModel* model, int32_t node);
int shim_infer_shapes(const ANeuralNetworksModel* model, uint32_t input_count,
                      const shim_operand_shape* inputs, uint32_t wanted_count,
                      shim_operand_shape* wanted);
int shim_expect_shapes(ANeuralNetworksModel* model, const shim_shape* inputs);
int shim_is_standard(const ANeuralNetworksModel* model, int32_t code, uint32_t input_count,
                     const uint32_t* inputs, uint32_t output_count, const uint32_t* outputs,
                     bool* answer);

#endif
