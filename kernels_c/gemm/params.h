// Parameters of the GEMM and convolution kernels. Read by cffi.
//
// A convolution is an implicit GEMM: its pixels are the M rows, its outputs the N columns, and the
// inputs under its filter the depth K. A matrix is an image that is one pixel wide.
// Strides are in bytes. A range of pixels counts through an image row by row.
#ifndef NK_GEMM_PARAMS_H
#define NK_GEMM_PARAMS_H

#include <stdint.h>

// How elements lie in memory. The last two hold int8 values on their way between kernels.
typedef enum {
  NK_FORMAT_FLOAT32,
  NK_FORMAT_INT32,
  NK_FORMAT_INT8,
  NK_FORMAT_OPERAND,   // What gemm_i8 reads: see simd/dot.h.
  NK_FORMAT_CENTERED,  // What depthwise reads: a float32 of the value less its zero point.
} nk_format;

typedef struct {
  int64_t row_stride, pixel_stride;
} nk_strides;

typedef struct {
  int64_t size, stride, dilation, before, after;
} nk_window;

// The last thing done to a float32 result. PRELU's slopes take the place of the scales.
typedef enum {
  NK_ACTIVATION_NONE,
  NK_ACTIVATION_PRELU,
  NK_ACTIVATION_HARD_SWISH,
  NK_ACTIVATION_SWISH,
} nk_activation;

// Adds a second image to a FLOAT32 or INT8 result, and clamps again.
typedef struct {
  nk_strides strides;
  int64_t channels;  // A float32 image may have fewer than the result, and is zero in the rest.
  float low, high;
  // Quantised: rint(result * result_scale + (residual - zero_point) * scale), in output steps.
  float result_scale, scale;
  int32_t zero_point;
} nk_residual;

// What becomes of finished sums. A kernel with an epilogue has the arguments
// (input, packed filter, scales?, residual?) -> output, with a scale for each output channel.
// Float32 sums are clamped, and int32 sums stay as they are if the format is INT32. Otherwise they
// become clamp(rint(float32(sum) * scale)), with bounds counted from the zero point.
//
// An epilogue that dequantises makes float32 sums of the int32 ones of a matrix, first of all:
// (sum - row's zero point * weight sum) * (row's scale * scale) + bias. It reads three more
// arguments, which epilogue.h lists, and cannot apply PRELU. If `shares_scale` is set, one
// nk_row_scale serves every pixel of an image.
typedef struct {
  nk_format format;
  nk_strides strides;
  float low, high;
  int32_t zero_point;
  nk_residual residual;
  nk_activation activation;
  int32_t dequantizes, shares_scale;
} nk_epilogue;

typedef struct {
  float scale;
  int32_t zero_point;
} nk_row_scale;

// quantize_rows(float32 input) -> rows, an nk_row_scale for each. The rows are INT8 or OPERAND, and
// keep their zero points.
typedef struct {
  nk_format format;
  int64_t length, input_stride, output_stride;
  int64_t block_size;  // Of blockwise weights.
} nk_quantize_rows_params;

// pack_a_f32(input) -> band copies, and pack_a_i8 converts to OPERAND or CENTERED. Rows are pixels
// of the band, which is the input with zeros around it.
//
// pack_a_dynamic(float32 input, extremes) -> band, nk_row_scale quantises to OPERAND, over the
// range of the whole image.
typedef struct {
  nk_format format;
  int32_t zero_point;
  int64_t height, width, channels;
  int64_t copies;  // Of each channel, side by side. 1 for an OPERAND.
  nk_strides input_strides;
  int64_t top, left, band_width, band_pixel_stride;
  int64_t extreme_count;
} nk_pack_a_params;

// find_extremes(float32 images) -> the least and the greatest value of each of their parts, which
// are the rows. Both are zero at the nearest.
typedef struct {
  int64_t parts, pixels;  // Of an image.
  int64_t channels, pixel_stride;
} nk_extremes_params;

// Pack B. pack_{gemm_*,gemv_*,depthwise_*}: (filter, bias?) -> packed.
// pack_gemm_i16 is for gemm_i8, where a weight is that wide. Rows are groups, channels are panels.
//
// A panel holds NR outputs, the last one of a group only as many vectors as it needs. It is a line
// of biases and then a line for each 32-bit word of each run of inputs. A word of 4-bit weights has
// four in the low halves of its bytes and the next four in the high halves, plus NK_NIBBLE_OFFSET.
// Likewise one of 2-bit weights has four fours, plus 2.
typedef struct {
  int64_t outputs;      // Of a group.
  int64_t output_size;  // The bytes that each output has in its panel, with any zeros at the end.
  int64_t rows, columns, inputs;
  int64_t run_columns;  // 1, or all `columns` where the input has no gaps between them.
  int64_t run_gap;      // Lines of zeros after each run of integers.
  // In elements of the filter.
  int64_t start, group_stride, output_stride, row_stride, column_stride, input_stride;
  int32_t input_zero_point, zero_point;
  int32_t keeps_sums;  // If set, the panels are followed by the int32 sum of each output's weights.
  int64_t block_size;  // Of blockwise weights.
} nk_pack_params;

#define NK_NIBBLE_OFFSET 8

// unpack_i{4,2}(packed for gemv_i*) -> panels for gemm_i8 or gemm_i8_amx, which are its channels.
// Operands must then keep their zero point, for which the biases allow.
// unpack_f32_{i8,f16}(packed for gemm_f32_{i8,f16}) -> panels for gemm_f32.
typedef struct {
  int64_t outputs, nr;
  int64_t packed_size, output_size;  // The bytes of one output, before and after.
} nk_unpack_params;

#define NK_MAX_STRIP 128

// gemm_f32 and gemm_i8, with an epilogue. Rows are pixels; channels are panels, group by group.
//
// A pixel's inputs are a grid of runs, each `run_length` contiguous elements. gemm_i8 reads a run
// in whole words, whose excess meets weights of zero.
//
// gemm_i8_bytes exists where gemm_i8 has weights of 16 bits. It reads them as bytes, in lines half
// as long. It is for few pixels or many weights, where fetching them is what takes time.
//
// gemm_f32_i8 and gemm_f32_f16 likewise widen their weights to float32. The int8 ones have no zero
// point. Their packer takes a scale for each output last, and puts a line of those after the
// biases.
//
// gemv_i{8,4,2} read one run of INT8, and nothing beyond it. The filter has no zero point
// and, where NK_DOT_DEPTH is 2, no -128.
//
// gemm_f32_thin is for one group of 1 or 2 outputs. A line of its filter has a vector of inputs for
// each. gemv_i8_thin is the same, with the limits of gemv_i8.
//
// gemm_i8_amx has one more argument, scratch for im2col, and then also reads INT8. Its lines of
// weights are a multiple of 16. Without scratch those of each run are, and it reads up to 15 pixels
// and 63 bytes beyond its input.
typedef struct {
  int64_t width;
  int64_t outputs;      // Of a group.
  int64_t output_size;  // As packed.
  int64_t run_rows, run_columns, run_length;
  nk_strides input_strides;  // Between the first runs of neighbouring pixels.
  nk_strides run_strides;
  int64_t input_group_stride, output_group_stride;
  int32_t filter_zero_point;  // Where the weights are bytes, and so still have one.
  int32_t prefetches;         // Set for a filter that is not in the cache.
  nk_format input_format;
  int32_t strip;  // The most pixels to take through one panel before turning to the next.
  nk_epilogue epilogue;
  int64_t block_size;  // Of blockwise weights.
} nk_gemm_params;

// Blockwise weights have a float16 scale for each block of inputs. A block is cut into steps of
// NK_MAX_BLOCK_STEP, or else of half that.
//
// quantize_rows_blockwise(float32 input) -> rows. A row is an nk_row_scale, and for each step its
// int8 values and a word from which their sums start, to take NK_NIBBLE_OFFSET out.
//
// pack_gemm_i4_blockwise(filter [N, K], float32 bias?, scales [N, blocks]) -> panels. A panel is a
// line of biases, a line of the float32 sums of each output's real weights, and then the blocks. A
// block is a line of scales, and for each step and each vector of outputs their words.
//
// gemm_i4_blockwise multiplies the two, for any number of rows. Its sums are float32.
#define NK_MAX_BLOCK_STEP 32
#define NK_MAX_BLOCKWISE_STRIP 32

// Sums of more products of 8-bit differences are not exact in float32.
#define NK_MAX_DEPTHWISE_I8_TAPS 258

// depthwise, with an epilogue. Rows are output rows, and channels begin at a whole vector.
// The input is FLOAT32 or CENTERED, and is read in whole vectors.
typedef struct {
  int64_t height, width, output_width;
  nk_window rows, columns;
  nk_strides input_strides;
  int64_t ring_rows;  // Input row y lies where row y % ring_rows would.
  nk_epilogue epilogue;
} nk_depthwise_params;

// Winograd's 3x3 convolution: F(4x4) or F(2x2) in float32, and the exact F(2x2) in int8 where an
// operand has 16 bits. Rows are tiles, counted through the whole batch. Their points lie in scratch
// that begins with the call's first tile and channel, and has room for whole vectors.
//   winograd_input(input) -> points                          every channel
//   winograd_output(points, bias, scales?, residual?) -> output, and then (input, filter) in
//   float32
typedef struct {
  struct {
    int64_t height, width, channels;
    int64_t top, left;  // Its padding.
    nk_strides strides;
    int32_t zero_point;
  } input;
  int64_t height, width;  // Of the output.
  int32_t across;         // The outputs along a side of a tile.
  int64_t tile_rows, tile_columns;
  int64_t point_stride, tile_stride;
  nk_epilogue epilogue;
} nk_winograd_params;

// matmul_i32(a, b) -> output. Rows are those of all the matrices. Sums wrap around.
typedef struct {
  int64_t rows, depth, columns;
  int64_t depth_stride, column_stride;  // In elements of b.
} nk_matmul_params;

typedef struct {
  int64_t matrix_stride, row_stride;  // In elements. Those of a row adjoin.
  int32_t zero_point;
} nk_matrices;

// matmul_f32(a, b, bias?) -> output, with b as it lies. Its range's rows are whole matrices.
// matmul_i8 takes no bias, and requantises as an nk_epilogue does.
typedef struct {
  int64_t rows, depth;  // The depth is at least 1.
  nk_matrices a, b, output;
  int32_t transposes_b;  // If set, a row of b runs along the depth.
  float low, high, scale;
} nk_unpacked_params;

// depthwise_pixel_i8(images, filter, bias, scales) -> a pixel for each image, which are the rows.
// Nothing is packed. It requantises as an nk_epilogue does.
typedef struct {
  int64_t taps, channels;
  int32_t input_zero_point, zero_point;
  float low, high;
} nk_depthwise_pixel_params;

#endif
