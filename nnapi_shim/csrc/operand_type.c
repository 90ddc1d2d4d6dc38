#include "nnapi_shim/csrc/operand_type.h"

#include <math.h>

#include "nnapi_shim/csrc/extension_calls.h"
#include "nnapi_shim/csrc/refusal.h"

typedef struct {
  int32_t code;
  uint8_t element_size;
  // A BIAS may have a scale, which is checked when its model is finished.
  enum { SCALAR, PLAIN, BIAS, QUANTIZED } kind;
  int32_t least_zero_point, greatest_zero_point;
} operand_rules;

static const operand_rules all_rules[] = {
    {ANEURALNETWORKS_TENSOR_FLOAT32, 4, PLAIN, 0, 0},
    {ANEURALNETWORKS_TENSOR_QUANT8_ASYMM_SIGNED, 1, QUANTIZED, INT8_MIN, INT8_MAX},
    {ANEURALNETWORKS_TENSOR_QUANT8_ASYMM, 1, QUANTIZED, 0, UINT8_MAX},
    {ANEURALNETWORKS_TENSOR_QUANT8_SYMM, 1, QUANTIZED, 0, 0},
    {ANEURALNETWORKS_TENSOR_QUANT8_SYMM_PER_CHANNEL, 1, PLAIN, 0, 0},
    {ANEURALNETWORKS_TENSOR_QUANT16_ASYMM, 2, QUANTIZED, 0, UINT16_MAX},
    {ANEURALNETWORKS_TENSOR_QUANT16_SYMM, 2, QUANTIZED, 0, 0},
    {ANEURALNETWORKS_TENSOR_INT32, 4, BIAS, 0, 0},
    {ANEURALNETWORKS_TENSOR_FLOAT16, 2, PLAIN, 0, 0},
    {ANEURALNETWORKS_TENSOR_BOOL8, 1, PLAIN, 0, 0},
    {SHIM_EXTENSION_BASE + SHIM_TENSOR_INT64, 8, BIAS, 0, 0},
    {SHIM_EXTENSION_BASE + SHIM_TENSOR_COMPLEX64, 8, PLAIN, 0, 0},
    {ANEURALNETWORKS_BOOL, 1, SCALAR, 0, 0},
    {ANEURALNETWORKS_FLOAT16, 2, SCALAR, 0, 0},
    {ANEURALNETWORKS_FLOAT32, 4, SCALAR, 0, 0},
    {ANEURALNETWORKS_INT32, 4, SCALAR, 0, 0},
    {ANEURALNETWORKS_UINT32, 4, SCALAR, 0, 0},
    {ANEURALNETWORKS_MODEL, 1, SCALAR, 0, 0},
};

static const operand_rules* rules_of(int32_t code) {
  for (size_t i = 0; i < sizeof all_rules / sizeof *all_rules; i++) {
    if (all_rules[i].code == code) return &all_rules[i];
  }
  return NULL;
}

size_t shim_element_size(int32_t code) { return rules_of(code)->element_size; }

bool shim_is_scalar(int32_t code) { return rules_of(code)->kind == SCALAR; }

static int check_quantization(const ANeuralNetworksOperandType* type, const operand_rules* rules) {
  if (rules->kind == BIAS) return SHIM_OK;
  const bool quantized = rules->kind == QUANTIZED;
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

static int check_size(const shim_shape* shape, size_t element_size) {
  shim_shape smallest = *shape;
  for (int32_t i = 0; i < shape->rank; i++) smallest.sizes[i] += shape->sizes[i] == 0;
  if (shim_shape_bytes(&smallest, element_size) <= UINT32_MAX) return SHIM_OK;
  return SHIM_REFUSE(BAD_DATA, "a tensor of shape %s is over the limit of %u bytes",
                     shim_shape_text(shape).text, UINT32_MAX);
}

int shim_operand_type_read(const ANeuralNetworksOperandType* type, shim_shape* shape) {
  const operand_rules* rules = rules_of(type->type);
  if (rules == NULL) return SHIM_REFUSE(BAD_DATA, "%d is not an operand type", type->type);
  SHIM_TRY(shim_check_array("dimensions", type->dimensions, type->dimensionCount));
  SHIM_TRY(check_quantization(type, rules));
  if (rules->kind == SCALAR) {
    *shape = (shim_shape){.rank = 0};
    if (type->dimensionCount == 0) return SHIM_OK;
    return SHIM_REFUSE(BAD_DATA, "operand type %d is a scalar, but has dimensions", type->type);
  }
  SHIM_TRY(shim_shape_read(type->dimensionCount, type->dimensions, shape));
  return check_size(shape, rules->element_size);
}
