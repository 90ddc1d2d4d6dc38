// NNAPI's rules for an ANeuralNetworksOperandType, which models and executions both take.
#ifndef SHIM_OPERAND_TYPE_H
#define SHIM_OPERAND_TYPE_H

#include "nnapi_shim/csrc/shape.h"

// Checks the type and gives its declared shape. Returns a ResultCode.
int shim_operand_type_read(const ANeuralNetworksOperandType* type, shim_shape* shape);

// For a code that has passed that check.
size_t shim_element_size(int32_t code);
bool shim_is_scalar(int32_t code);

#endif
