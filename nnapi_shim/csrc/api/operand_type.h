// NNAPI's rules for an ANeuralNetworksOperandType, which models and executions both take.
#ifndef SHIM_OPERAND_TYPE_H
#define SHIM_OPERAND_TYPE_H

#include <android/NeuralNetworksTypes.h>

// Returns a ResultCode. The rank is not limited here.
int shim_operand_type_check(const ANeuralNetworksOperandType* type);

// For a code that has passed that check.
bool shim_is_scalar(int32_t code);

#endif
