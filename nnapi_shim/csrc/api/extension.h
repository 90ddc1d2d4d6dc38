// Codes within the NNAPI extension "org.nnapi_shim.tflite": what TFLite needs and NNAPI lacks.
// The extension joins our delegate to our runtime and is not public. Read by cffi.
#ifndef SHIM_EXTENSION_H
#define SHIM_EXTENSION_H

#include <stdint.h>

#define SHIM_EXTENSION_NAME "org.nnapi_shim.tflite"

// NNAPI keeps an extension's number in the high half of a code. Ours is number 1.
#define SHIM_EXTENSION_BASE 65536

typedef enum {
  SHIM_TENSOR_DESCRIBED = 0,  // Its extension data is a shim_tensor_descriptor.
  // What the op table calls two kinds of described tensor. No caller passes these.
  SHIM_TENSOR_INT64,
  SHIM_TENSOR_COMPLEX64,
} shim_operand_code;

// Any element type and quantisation. The scales follow it, as floats: none, one, or one for each
// index of `axis`; or as float16, one for each block. Give it before the operand's value or use.
typedef struct {
  char element[16];  // An Element of graph/types.py, such as "int4". Only constants may be packed.
  int32_t zero_point;       // Beside a single scale.
  int32_t axis;             // Or -1.
  uint32_t block_size;      // Along the last axis, or 0.
  uint32_t is_exact_shape;  // No dimensions mean rank 0, and a size of 0 an empty constant.
} shim_tensor_descriptor;

// A code below 256 is the extended form of the standard operation with that code.
typedef enum {
  SHIM_ADD_N = 256,
  SHIM_ATAN2,
  SHIM_BROADCAST_ARGS,
  SHIM_BROADCAST_TO,
  SHIM_CEIL,
  SHIM_COMPLEX_ABS,
  SHIM_CONV_3D,
  SHIM_CONV_3D_TRANSPOSE,
  SHIM_COS,
  SHIM_CUMSUM,
  SHIM_DYNAMIC_SLICE,
  SHIM_DYNAMIC_UPDATE_SLICE,
  SHIM_FLOOR_DIV,
  SHIM_FLOOR_MOD,
  SHIM_GATHER_ND,
  SHIM_GELU,
  SHIM_IMAG,
  SHIM_LEAKY_RELU,
  SHIM_NON_MAX_SUPPRESSION,
  SHIM_ONE_HOT,
  SHIM_RANGE,
  SHIM_REAL,
  SHIM_RELU_0_TO_1,
  SHIM_REVERSE_SEQUENCE,
  SHIM_RFFT2D,
  SHIM_ROUND,
  SHIM_SCATTER,
  SHIM_SCATTER_ND,
  SHIM_SHAPE,
  SHIM_SIGN,
  SHIM_SPARSE_TO_DENSE,
  SHIM_SPLIT_V,
  SHIM_SQUARE,
  SHIM_SQUARED_DIFFERENCE,
  SHIM_UNPACK,
  SHIM_WHERE,
  SHIM_ZEROS_LIKE,
  SHIM_COMPOSITE,
  SHIM_ERF,
} shim_operation_code;

// Attribute of a compilation: its thread count, as one uint32_t.
#define SHIM_ATTRIBUTE_THREADS 0

// Attribute of an execution, without data: from then on, a size of 0 in the type given with an
// input means that the input is empty, which NNAPI has no way to say.
#define SHIM_ATTRIBUTE_EMPTY_INPUTS 1

// Attribute of a compilation, as JSON: {"device": NAME, "is_whole": BOOL, "operations": [...]}.
// That device comes first and shim-cpu after it, whichever were named. A schedule gives each
// operation a [device, {decision: option}]. See Placement in compiler/options.py.
#define SHIM_ATTRIBUTE_PLACEMENT 2

// Attribute of a compilation, without data: denormals may be flushed to zero, as TFLite's own
// kernels do, though the model is not relaxed.
#define SHIM_ATTRIBUTE_FLUSH_DENORMALS 3

#endif
