#include "nnapi_shim/csrc/api/operand_type.h"

#include <math.h>

#include "nnapi_shim/csrc/api/extension.h"
#include "nnapi_shim/csrc/base/refusal.h"
#include "nnapi_shim/csrc/bridge/backend_table.h"

typedef struct {
  int32_t code;
  uint8_t element_size;
  bool is_scalar;
  // Whether a bias's scale suits its type is only checked when its model is finished.
  enum { UNSCALED, QUANTIZED, ANY_SCALE } scaling;
  int32_t least_zero_point, greatest_zero_point;
} operand_rules;

static const operand_rules all_rules[] = {
    {ANEURALNETWORKS_TENSOR_FLOAT32, 4, false, UNSCALED, 0, 0},
    {ANEURALNETWORKS_TENSOR_QUANT8_ASYMM_SIGNED, 1, false, QUANTIZED, INT8_MIN, INT8_MAX},
    {ANEURALNETWORKS_TENSOR_QUANT8_ASYMM, 1, false, QUANTIZED, 0, UINT8_MAX},
    {ANEURALNETWORKS_TENSOR_QUANT8_SYMM, 1, false, QUANTIZED, 0, 0},
    {ANEURALNETWORKS_TENSOR_QUANT8_SYMM_PER_CHANNEL, 1, false, UNSCALED, 0, 0},
    {ANEURALNETWORKS_TENSOR_QUANT16_ASYMM, 2, false, QUANTIZED, 0, UINT16_MAX},
    {ANEURALNETWORKS_TENSOR_QUANT16_SYMM, 2, false, QUANTIZED, 0, 0},
    {ANEURALNETWORKS_TENSOR_INT32, 4, false, ANY_SCALE, 0, 0},
    {ANEURALNETWORKS_TENSOR_FLOAT16, 2, false, UNSCALED, 0, 0},
    {ANEURALNETWORKS_TENSOR_BOOL8, 1, false, UNSCALED, 0, 0},
    {SHIM_EXTENSION_BASE + SHIM_TENSOR_DESCRIBED, 1, false, UNSCALED, 0, 0},
    {ANEURALNETWORKS_BOOL, 1, true, UNSCALED, 0, 0},
    {ANEURALNETWORKS_FLOAT16, 2, true, UNSCALED, 0, 0},
    {ANEURALNETWORKS_FLOAT32, 4, true, UNSCALED, 0, 0},
    {ANEURALNETWORKS_INT32, 4, true, UNSCALED, 0, 0},
    {ANEURALNETWORKS_UINT32, 4, true, UNSCALED, 0, 0},
    {ANEURALNETWORKS_MODEL, 1, true, UNSCALED, 0, 0},
    {SHIM_OEM_SCALAR, 1, true, ANY_SCALE, 0, 0},
    {SHIM_TENSOR_OEM_BYTE, 1, false, ANY_SCALE, 0, 0},
};

static const operand_rules* rules_of(int32_t code) {
  for (size_t i = 0; i < sizeof all_rules / sizeof *all_rules; i++) {
    if (all_rules[i].code == code) return &all_rules[i];
  }
  return NULL;
}

bool shim_is_scalar(int32_t code) { return rules_of(code)->is_scalar; }

static int check_quantization(const ANeuralNetworksOperandType* type, const operand_rules* rules) {
  if (rules->scaling == ANY_SCALE) return SHIM_OK;
  const bool quantized = rules->scaling == QUANTIZED;
  if (quantized ? !isfinite(type->scale) || type->scale <= 0 : type->scale != 0) {
    return SHIM_REFUSE(BAD_DATA, "the scale is %g, but operand type %d needs %s", type->scale,
                       type->type, quantized ? "a positive one" : "0");
  }
  if (type->zeroPoint < rules->least_zero_point || type->zeroPoint > rules->greatest_zero_point) {
    return SHIM_REFUSE(BAD_DATA, "the zero point is %d, but operand type %d needs %d to %d",
                       type->zeroPoint, type->type, rules->least_zero_point,
                       rules->greatest_zero_point);
  }
  return SHIM_OK;
}

// An unknown size counts as 1.
static int check_size(const ANeuralNetworksOperandType* type, uint64_t bytes) {
  for (uint32_t i = 0; i < type->dimensionCount; i++) {
    if (type->dimensions[i] != 0 && (bytes *= type->dimensions[i]) > SHIM_MAX_TENSOR_BYTES) {
      return SHIM_REFUSE(BAD_DATA, "the tensor is over the limit of %u bytes",
                         SHIM_MAX_TENSOR_BYTES);
    }
  }
  return SHIM_OK;
}

int shim_operand_type_check(const ANeuralNetworksOperandType* type) {
  const operand_rules* rules = rules_of(type->type);
  if (rules == NULL) return SHIM_REFUSE(BAD_DATA, "%d is not an operand type", type->type);
  SHIM_TRY(shim_check_array("dimensions", type->dimensions, type->dimensionCount));
  if (rules->is_scalar && type->dimensionCount > 0) {
    return SHIM_REFUSE(BAD_DATA, "operand type %d is a scalar, but has dimensions", type->type);
  }
  SHIM_TRY(check_quantization(type, rules));
  return check_size(type, rules->element_size);
}
