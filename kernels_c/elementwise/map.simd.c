// The element-wise kernel: an interpreter whose instructions are loops over a block.
//
// A block is small enough for the temporaries to stay in the first-level cache, and large enough to
// repay the dispatch. Without temporaries it is as large as the operands' strides allow.
#include "kernels_c/convert/params.h"
#include "kernels_c/elementwise/block.h"
#include "kernels_c/fixed_point/params.h"

// clang-format off
#define EACH_LOOP(f)                                          \
  f(COPY, copy, void)                                         \
  f(UNARY, unary, nk_unary_params)                            \
  f(BINARY_F32, binary_f32, nk_binary_params)                 \
  f(BINARY_I8, binary_i8, nk_binary_params)                   \
  f(BINARY_I16, binary_i16, nk_int16_binary_params)           \
  f(BINARY_INTEGER, binary_integer, nk_integer_binary_params) \
  f(TERNARY, ternary, nk_ternary_params)                      \
  f(SELECT, select, void)                                     \
  f(LUT, lut, nk_lut_params)                                  \
  f(QUANTIZE, quantize, nk_quantization_params)               \
  f(DEQUANTIZE, dequantize, nk_quantization_params)           \
  f(FLIP_SIGN_BITS, flip_sign_bits, void)                     \
  f(WIDEN_F16, widen_f16, void)                               \
  f(NARROW_F16, narrow_f16, void)                             \
  f(CAST, cast, nk_cast_params)                               \
  f(CLAMP_GRADIENT, clamp_gradient, nk_clamp_gradient_params)
// clang-format on

#define DECLARE(opcode, name, params_type) NK_MAP_LOOP(name, params_type);
EACH_LOOP(DECLARE)

NK_INLINE nk_status dispatch(const nk_map_instruction* instruction, const nk_block* block) {
#define CASE(opcode, name, params_type) \
  case NK_MAP_##opcode:                 \
    return NK_FOR_THIS_ISA(nk_map_##name)((const void*)(instruction + 1), block);
  switch (instruction->opcode) { EACH_LOOP(CASE) }
  __builtin_unreachable();
}

NK_INLINE nk_rows rows_of(const nk_map_operand* x, void* const* args, int64_t count) {
  const int64_t stride = x->arg == NK_MAP_ARG_TEMPORARIES ? count * x->size : x->stride;
  return (nk_rows){(char*)args[x->arg] + x->offset, stride, x->step, x->size};
}

// Runs the instructions from `offset` on over one block, whose corners `args` point to.
NK_INLINE nk_status run_block(const nk_map_params* p, int64_t offset, void* const* args,
                              int64_t rows, int64_t count) {
  while (offset < p->code_size) {
    const nk_map_instruction* instruction = (void*)((char*)args[NK_MAP_ARG_CODE] + offset);
    const bool is_flat = instruction->is_flat && count == p->channels;
    nk_block block;
    block.rows = is_flat ? 1 : rows;
    block.count = is_flat ? rows * count : count;
    block.y = rows_of(&instruction->output, args, count);
    NK_UNROLL for (int k = 0; k < NK_MAP_MAX_INPUTS; k++) {
      if (k < instruction->inputs) block.x[k] = rows_of(&instruction->input[k], args, count);
    }
    const nk_status status = dispatch(instruction, &block);
    if (status != NK_STATUS_OK) return status;
    offset += instruction->size;
  }
  return NK_STATUS_OK;
}

// `index` has the channel, and then the place on each axis of the rows.
NK_INLINE void locate(const nk_map_params* p, void* const* args, const int64_t* index,
                      void** corners) {
  const int64_t* strides = args[NK_MAP_ARG_CODE];
  for (int k = 0; k < p->tensors; k++) {
    int64_t offset = 0;
    for (int axis = 0; axis <= p->rank; axis++) {
      offset += index[axis] * strides[axis * p->tensors + k];
      __asm__("" : "+r"(offset));  // Vectorising so short a loop costs more than running it.
    }
    corners[NK_MAP_ARG_TENSORS + k] = (char*)args[NK_MAP_ARG_TENSORS + k] + offset;
  }
}

NK_INLINE int64_t first_offset(const nk_map_params* p) {
  return (1 + p->rank) * p->tensors * (int64_t)sizeof(int64_t);
}

static __attribute__((noinline)) nk_status run_blocks(const nk_map_params* p, void* const* args,
                                                      nk_range range) {
  const int64_t width = range.channel_end - range.channel_begin;
  if (width <= 0) return NK_STATUS_OK;
  const int64_t height = nk_max(p->block / width, 1);
  int64_t index[1 + NK_MAP_MAX_AXES], *place = index + 1;
  for (int64_t axis = 0, row = range.row_begin; axis < p->rank; axis++) {
    place[axis] = row == 0 ? 0 : row % p->sizes[axis];
    if (row != 0) row /= p->sizes[axis];
  }
  void* corners[NK_MAX_ARGS];
  memcpy(corners, args, NK_MAP_ARG_TENSORS * sizeof *args);

  int64_t offset = first_offset(p);
  for (int64_t left = range.row_end - range.row_begin; left > 0;) {
    const int64_t rows = nk_min(nk_min(height, left), p->sizes[0] - place[0]);
    for (index[0] = range.channel_begin; index[0] < range.channel_end; index[0] += p->block) {
      const int64_t count = nk_min(range.channel_end - index[0], p->block);
      locate(p, args, index, corners);
      const nk_status status = run_block(p, offset, corners, rows, count);
      if (status != NK_STATUS_OK) return status;
    }
    left -= rows;
    place[0] += rows;
    offset = place[0] < p->sizes[0] ? p->loop_offset : first_offset(p);
    for (int axis = 0; axis + 1 < p->rank && place[axis] == p->sizes[axis]; axis++) {
      place[axis] = 0;
      place[axis + 1]++;
    }
  }
  return NK_STATUS_OK;
}

NK_TILED_KERNEL(map, nk_map_params, 1, 64) {
  // A small tensor is one block, which starts where the arguments do.
  const int64_t rows = range.row_end, count = range.channel_end, size = rows * count;
  const bool is_one_block = rows <= p->sizes[0] && size > 0 && size <= p->block;
  if (range.row_begin == 0 && range.channel_begin == 0 && is_one_block) {
    return run_block(p, first_offset(p), args, rows, count);
  }
  return run_blocks(p, args, range);
}
