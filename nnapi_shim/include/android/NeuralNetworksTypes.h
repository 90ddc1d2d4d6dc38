// The types and constants of Android's Neural Networks API. NeuralNetworks.h has the functions.
#ifndef ANDROID_NEURAL_NETWORKS_TYPES_H
#define ANDROID_NEURAL_NETWORKS_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "api-level.h"
#include "hardware_buffer.h"

#ifdef __cplusplus
extern "C" {
#endif

// The type of an operand. Tensors are dense and row-major. In a quantised one the stored integer q
// stands for (q - zeroPoint) * scale, and the scale is positive.
typedef enum {
  ANEURALNETWORKS_FLOAT32 = 0,  // Scalars come without the TENSOR_ prefix.
  ANEURALNETWORKS_INT32 = 1,
  ANEURALNETWORKS_UINT32 = 2,
  ANEURALNETWORKS_TENSOR_FLOAT32 = 3,
  ANEURALNETWORKS_TENSOR_INT32 = 4,         // As a quantised bias, q stands for q * scale.
  ANEURALNETWORKS_TENSOR_QUANT8_ASYMM = 5,  // uint8; the zero point is 0 to 255.
  ANEURALNETWORKS_BOOL = 6,                 // One byte; anything but 0 is true.
  ANEURALNETWORKS_TENSOR_QUANT16_SYMM = 7,  // int16; the zero point is 0.
  ANEURALNETWORKS_TENSOR_FLOAT16 = 8,
  ANEURALNETWORKS_TENSOR_BOOL8 = 9,  // One byte each; anything but 0 is true.
  ANEURALNETWORKS_FLOAT16 = 10,
  ANEURALNETWORKS_TENSOR_QUANT8_SYMM_PER_CHANNEL = 11,  // int8, with a scale for each channel.
  ANEURALNETWORKS_TENSOR_QUANT16_ASYMM = 12,            // uint16; the zero point is 0 to 65535.
  ANEURALNETWORKS_TENSOR_QUANT8_SYMM = 13,              // int8; the zero point is 0.
  ANEURALNETWORKS_TENSOR_QUANT8_ASYMM_SIGNED = 14,      // int8; the zero point is -128 to 127.
  ANEURALNETWORKS_MODEL = 15,                           // A reference to another model.
} OperandCode;

// The operations. docs/operations.md lists the operands and types of each. Images are [batch,
// height, width, channels] unless an operand selects NCHW. To broadcast is to align shapes at their
// last axis and repeat sizes of 1.
typedef enum {
  ANEURALNETWORKS_ADD = 0,                // a + b, broadcast.
  ANEURALNETWORKS_AVERAGE_POOL_2D = 1,    // The mean of each window.
  ANEURALNETWORKS_CONCATENATION = 2,      // Joins tensors along an axis.
  ANEURALNETWORKS_CONV_2D = 3,            // Convolution over height and width.
  ANEURALNETWORKS_DEPTHWISE_CONV_2D = 4,  // Convolves each channel on its own.
  ANEURALNETWORKS_DEPTH_TO_SPACE = 5,     // Spreads channels over blocks of pixels.
  ANEURALNETWORKS_DEQUANTIZE = 6,         // Quantised values to floats.
  ANEURALNETWORKS_EMBEDDING_LOOKUP = 7,   // Picks rows by index.
  ANEURALNETWORKS_FLOOR = 8,              // Rounds down.
  ANEURALNETWORKS_FULLY_CONNECTED = 9,    // input * transpose(weights) + bias.
  ANEURALNETWORKS_HASHTABLE_LOOKUP = 10,  // Picks rows by sorted key, and flags the hits.
  ANEURALNETWORKS_L2_NORMALIZATION = 11,  // Scales to unit length along an axis.
  ANEURALNETWORKS_L2_POOL_2D = 12,        // The root mean square of each window.
  ANEURALNETWORKS_LOCAL_RESPONSE_NORMALIZATION = 13,  // Divides by a power of nearby squares.
  ANEURALNETWORKS_LOGISTIC = 14,                      // 1 / (1 + exp(-x)).
  ANEURALNETWORKS_LSH_PROJECTION = 15,                // Locality-sensitive hash bits of the input.
  ANEURALNETWORKS_LSTM = 16,                          // One step of a long short-term memory cell.
  ANEURALNETWORKS_MAX_POOL_2D = 17,                   // The largest of each window.
  ANEURALNETWORKS_MUL = 18,                           // a * b, broadcast.
  ANEURALNETWORKS_RELU = 19,                          // max(x, 0).
  ANEURALNETWORKS_RELU1 = 20,                         // Clamps to [-1, 1].
  ANEURALNETWORKS_RELU6 = 21,                         // Clamps to [0, 6].
  ANEURALNETWORKS_RESHAPE = 22,                       // The same elements in another shape.
  ANEURALNETWORKS_RESIZE_BILINEAR = 23,               // Scales images by linear interpolation.
  ANEURALNETWORKS_RNN = 24,                           // One step of a plain recurrent cell.
  ANEURALNETWORKS_SOFTMAX = 25,                       // exp(beta * x), scaled to sum to 1.
  ANEURALNETWORKS_SPACE_TO_DEPTH = 26,                // Gathers blocks of pixels into channels.
  ANEURALNETWORKS_SVDF = 27,                          // One step of a low-rank filter over time.
  ANEURALNETWORKS_TANH = 28,                          // The hyperbolic tangent.
  ANEURALNETWORKS_BATCH_TO_SPACE_ND = 29,             // Interleaves batches into blocks of pixels.
  ANEURALNETWORKS_DIV = 30,                           // a / b, broadcast.
  ANEURALNETWORKS_MEAN = 31,                          // The mean over some axes.
  ANEURALNETWORKS_PAD = 32,                           // Surrounds with zeros.
  ANEURALNETWORKS_SPACE_TO_BATCH_ND = 33,  // Pads, then deals blocks of pixels to batches.
  ANEURALNETWORKS_SQUEEZE = 34,            // Drops axes of size 1.
  ANEURALNETWORKS_STRIDED_SLICE = 35,      // begin:end:stride on each axis.
  ANEURALNETWORKS_SUB = 36,                // a - b, broadcast.
  ANEURALNETWORKS_TRANSPOSE = 37,          // Permutes the axes.
  ANEURALNETWORKS_ABS = 38,                // |x|.
  ANEURALNETWORKS_ARGMAX = 39,             // The index of the largest along an axis.
  ANEURALNETWORKS_ARGMIN = 40,             // The index of the smallest along an axis.
  ANEURALNETWORKS_AXIS_ALIGNED_BBOX_TRANSFORM = 41,  // Shifts and scales boxes by deltas.
  ANEURALNETWORKS_BIDIRECTIONAL_SEQUENCE_LSTM = 42,  // LSTMs over a sequence, in both directions.
  ANEURALNETWORKS_BIDIRECTIONAL_SEQUENCE_RNN = 43,   // RNNs over a sequence, in both directions.
  ANEURALNETWORKS_BOX_WITH_NMS_LIMIT = 44,           // Keeps the best boxes that overlap little.
  ANEURALNETWORKS_CAST = 45,                         // Converts stored values, ignoring any scale.
  ANEURALNETWORKS_CHANNEL_SHUFFLE = 46,              // Interleaves groups of channels.
  ANEURALNETWORKS_DETECTION_POSTPROCESSING = 47,     // Decodes anchored boxes and keeps the best.
  ANEURALNETWORKS_EQUAL = 48,                        // a == b, broadcast.
  ANEURALNETWORKS_EXP = 49,                          // e to the power x.
  ANEURALNETWORKS_EXPAND_DIMS = 50,                  // Inserts an axis of size 1.
  ANEURALNETWORKS_GATHER = 51,                       // Picks slices along an axis by index.
  ANEURALNETWORKS_GENERATE_PROPOSALS = 52,           // Candidate boxes from anchors and scores.
  ANEURALNETWORKS_GREATER = 53,                      // a > b, broadcast.
  ANEURALNETWORKS_GREATER_EQUAL = 54,                // a >= b, broadcast.
  ANEURALNETWORKS_GROUPED_CONV_2D = 55,              // Convolves each group of channels on its own.
  ANEURALNETWORKS_HEATMAP_MAX_KEYPOINT = 56,         // Locates the peak of each heat map.
  ANEURALNETWORKS_INSTANCE_NORMALIZATION = 57,       // Standardises each channel of each image.
  ANEURALNETWORKS_LESS = 58,                         // a < b, broadcast.
  ANEURALNETWORKS_LESS_EQUAL = 59,                   // a <= b, broadcast.
  ANEURALNETWORKS_LOG = 60,                          // The natural logarithm.
  ANEURALNETWORKS_LOGICAL_AND = 61,                  // a && b, broadcast.
  ANEURALNETWORKS_LOGICAL_NOT = 62,                  // !x.
  ANEURALNETWORKS_LOGICAL_OR = 63,                   // a || b, broadcast.
  ANEURALNETWORKS_LOG_SOFTMAX = 64,                  // The logarithm of SOFTMAX.
  ANEURALNETWORKS_MAXIMUM = 65,                      // The larger of a and b, broadcast.
  ANEURALNETWORKS_MINIMUM = 66,                      // The smaller of a and b, broadcast.
  ANEURALNETWORKS_NEG = 67,                          // -x.
  ANEURALNETWORKS_NOT_EQUAL = 68,                    // a != b, broadcast.
  ANEURALNETWORKS_PAD_V2 = 69,                       // Surrounds with a given value.
  ANEURALNETWORKS_POW = 70,                          // a to the power b, broadcast.
  ANEURALNETWORKS_PRELU = 71,                        // x, times alpha where it is negative.
  ANEURALNETWORKS_QUANTIZE = 72,                     // Floats to quantised values.
  ANEURALNETWORKS_QUANTIZED_16BIT_LSTM = 73,         // One step of a basic LSTM on uint8.
  ANEURALNETWORKS_RANDOM_MULTINOMIAL = 74,           // Draws classes according to logits.
  ANEURALNETWORKS_REDUCE_ALL = 75,                   // Logical and over some axes.
  ANEURALNETWORKS_REDUCE_ANY = 76,                   // Logical or over some axes.
  ANEURALNETWORKS_REDUCE_MAX = 77,                   // The largest over some axes.
  ANEURALNETWORKS_REDUCE_MIN = 78,                   // The smallest over some axes.
  ANEURALNETWORKS_REDUCE_PROD = 79,                  // The product over some axes.
  ANEURALNETWORKS_REDUCE_SUM = 80,                   // The sum over some axes.
  ANEURALNETWORKS_ROI_ALIGN = 81,                    // Resamples regions to one size, averaging.
  ANEURALNETWORKS_ROI_POOLING = 82,                  // Shrinks regions to one size, by maximum.
  ANEURALNETWORKS_RSQRT = 83,                        // 1 / sqrt(x).
  ANEURALNETWORKS_SELECT = 84,                       // condition ? a : b, for each element.
  ANEURALNETWORKS_SIN = 85,                          // The sine.
  ANEURALNETWORKS_SLICE = 86,                        // A block given by its start and size.
  ANEURALNETWORKS_SPLIT = 87,                        // Cuts into equal parts along an axis.
  ANEURALNETWORKS_SQRT = 88,                         // The square root.
  ANEURALNETWORKS_TILE = 89,                         // Repeats along each axis.
  ANEURALNETWORKS_TOPK_V2 = 90,            // The k largest of each row, and their indices.
  ANEURALNETWORKS_TRANSPOSE_CONV_2D = 91,  // The transpose of CONV_2D, which upsamples.
  ANEURALNETWORKS_UNIDIRECTIONAL_SEQUENCE_LSTM = 92,  // An LSTM over a sequence.
  ANEURALNETWORKS_UNIDIRECTIONAL_SEQUENCE_RNN = 93,   // An RNN over a sequence.
  ANEURALNETWORKS_RESIZE_NEAREST_NEIGHBOR = 94,       // Scales images by copying pixels.
  ANEURALNETWORKS_QUANTIZED_LSTM = 95,                // One step of a full LSTM on int8.
  ANEURALNETWORKS_IF = 96,                            // Runs one of two models.
  ANEURALNETWORKS_WHILE = 97,          // Runs a model for as long as another says so.
  ANEURALNETWORKS_ELU = 98,            // x, or alpha * (exp(x) - 1) where negative.
  ANEURALNETWORKS_HARD_SWISH = 99,     // x * clamp(x + 3, 0, 6) / 6.
  ANEURALNETWORKS_FILL = 100,          // A tensor of a given shape and one value.
  ANEURALNETWORKS_RANK = 101,          // The number of axes.
  ANEURALNETWORKS_BATCH_MATMUL = 102,  // Matrix products over the last two axes.
  ANEURALNETWORKS_PACK = 103,          // Stacks tensors along a new axis.
  ANEURALNETWORKS_MIRROR_PAD = 104,    // Surrounds with reflections.
  ANEURALNETWORKS_REVERSE = 105,       // Flips along an axis.
} OperationCode;

// The activation that an operation applies to its result, given as an INT32 operand.
typedef enum {
  ANEURALNETWORKS_FUSED_NONE = 0,
  ANEURALNETWORKS_FUSED_RELU = 1,   // max(x, 0).
  ANEURALNETWORKS_FUSED_RELU1 = 2,  // Clamps to [-1, 1].
  ANEURALNETWORKS_FUSED_RELU6 = 3,  // Clamps to [0, 6].
} FuseCode;

// Padding that follows from the shapes, given as an INT32 operand in place of four amounts.
typedef enum {
  ANEURALNETWORKS_PADDING_SAME = 1,   // To ceil(size / stride) outputs; an odd pixel goes last.
  ANEURALNETWORKS_PADDING_VALID = 2,  // None: every window lies inside the input.
} PaddingCode;

// What a compilation should favour: energy, the latency of one run, or the rate of many.
typedef enum {
  ANEURALNETWORKS_PREFER_LOW_POWER = 0,
  ANEURALNETWORKS_PREFER_FAST_SINGLE_ANSWER = 1,
  ANEURALNETWORKS_PREFER_SUSTAINED_SPEED = 2,
} PreferenceCode;

// The kind of hardware behind a device.
typedef enum {
  ANEURALNETWORKS_DEVICE_UNKNOWN = 0,
  ANEURALNETWORKS_DEVICE_OTHER = 1,  // None of the below, or several of them.
  ANEURALNETWORKS_DEVICE_CPU = 2,
  ANEURALNETWORKS_DEVICE_GPU = 3,
  ANEURALNETWORKS_DEVICE_ACCELERATOR = 4,
} DeviceTypeCode;

// Editions of the API; a larger value includes every smaller one. Up to 5 they equal the API level
// of the Android release that brought them.
typedef enum {
  ANEURALNETWORKS_FEATURE_LEVEL_1 = 27,  // Android 8.1
  ANEURALNETWORKS_FEATURE_LEVEL_2 = 28,  // Android 9
  ANEURALNETWORKS_FEATURE_LEVEL_3 = 29,  // Android 10
  ANEURALNETWORKS_FEATURE_LEVEL_4 = 30,  // Android 11
  ANEURALNETWORKS_FEATURE_LEVEL_5 = 31,  // Android 12
  ANEURALNETWORKS_FEATURE_LEVEL_6 = 1000006,
  ANEURALNETWORKS_FEATURE_LEVEL_7 = 1000007,
  ANEURALNETWORKS_FEATURE_LEVEL_8 = 1000008,
} FeatureLevelCode;

// What the functions return.
typedef enum {
  ANEURALNETWORKS_NO_ERROR = 0,
  ANEURALNETWORKS_OUT_OF_MEMORY = 1,
  ANEURALNETWORKS_INCOMPLETE = 2,                // Not in use.
  ANEURALNETWORKS_UNEXPECTED_NULL = 3,           // A required pointer was NULL.
  ANEURALNETWORKS_BAD_DATA = 4,                  // An argument or the model is invalid.
  ANEURALNETWORKS_OP_FAILED = 5,                 // The work itself failed.
  ANEURALNETWORKS_BAD_STATE = 6,                 // The call came out of order.
  ANEURALNETWORKS_UNMAPPABLE = 7,                // A memory could not be mapped.
  ANEURALNETWORKS_OUTPUT_INSUFFICIENT_SIZE = 8,  // An output did not fit its buffer.
  ANEURALNETWORKS_UNAVAILABLE_DEVICE = 9,
  ANEURALNETWORKS_MISSED_DEADLINE_TRANSIENT = 10,      // A timeout passed; a retry may succeed.
  ANEURALNETWORKS_MISSED_DEADLINE_PERSISTENT = 11,     // A timeout passed, and would again.
  ANEURALNETWORKS_RESOURCE_EXHAUSTED_TRANSIENT = 12,   // A device ran short; a retry may succeed.
  ANEURALNETWORKS_RESOURCE_EXHAUSTED_PERSISTENT = 13,  // A device ran short, and would again.
  ANEURALNETWORKS_DEAD_OBJECT = 14,                    // The device's driver has died.
} ResultCode;

// The times that an execution can measure.
typedef enum {
  ANEURALNETWORKS_DURATION_ON_HARDWARE = 0,         // Computing alone.
  ANEURALNETWORKS_DURATION_IN_DRIVER = 1,           // That and the driver's own work.
  ANEURALNETWORKS_FENCED_DURATION_ON_HARDWARE = 2,  // The same two, but counted from when
  ANEURALNETWORKS_FENCED_DURATION_IN_DRIVER = 3,    // the last dependency happened.
} DurationCode;

// How the executions of a compilation rank among those of the same program.
typedef enum {
  ANEURALNETWORKS_PRIORITY_LOW = 90,
  ANEURALNETWORKS_PRIORITY_MEDIUM = 100,
  ANEURALNETWORKS_PRIORITY_HIGH = 110,
  ANEURALNETWORKS_PRIORITY_DEFAULT = 100,
} PriorityCode;

// ANeuralNetworksModel_setOperandValue copies a value of up to this many bytes.
enum { ANEURALNETWORKS_MAX_SIZE_OF_IMMEDIATELY_COPIED_VALUES = 128 };

// The length of the token that ANeuralNetworksCompilation_setCaching reads.
enum { ANEURALNETWORKS_BYTE_SIZE_OF_CACHE_TOKEN = 32 };

typedef struct ANeuralNetworksMemory ANeuralNetworksMemory;  // Bytes that devices can reach.
typedef struct ANeuralNetworksModel ANeuralNetworksModel;    // A graph of operations.
typedef struct ANeuralNetworksCompilation ANeuralNetworksCompilation;  // A model made ready to run.
typedef struct ANeuralNetworksExecution ANeuralNetworksExecution;      // A run and its buffers.
typedef struct ANeuralNetworksBurst ANeuralNetworksBurst;              // A series of runs.
typedef struct ANeuralNetworksEvent ANeuralNetworksEvent;              // The end of some work.
typedef struct ANeuralNetworksDevice ANeuralNetworksDevice;            // Something that computes.
typedef struct ANeuralNetworksMemoryDesc ANeuralNetworksMemoryDesc;    // The uses of a memory.

// An OperationCode, or the code of an operation of an extension.
typedef int32_t ANeuralNetworksOperationType;

// In a TENSOR_QUANT8_SYMM_PER_CHANNEL, q at index i of the channel axis stands for q * scales[i].
typedef struct ANeuralNetworksSymmPerChannelQuantParams {
  uint32_t channelDim;  // The channel axis. Its size must be known.
  uint32_t scaleCount;  // Equal to that size.
  const float* scales;  // All positive.
} ANeuralNetworksSymmPerChannelQuantParams;

// The type and shape of an operand. A scalar has no dimensions. On a tensor, no dimensions means an
// unknown rank and a size of 0 an unknown size. A constant needs its whole shape, and an input
// needs it by the time it is bound.
typedef struct ANeuralNetworksOperandType {
  int32_t type;                // An OperandCode, or the code of an extension's type.
  uint32_t dimensionCount;     // The rank.
  const uint32_t* dimensions;  // NULL if the rank is 0.
  float scale;                 // With zeroPoint, 0 unless the type is quantised per tensor.
  int32_t zeroPoint;
} ANeuralNetworksOperandType;

#ifdef __cplusplus
}
#endif

#endif
