// Pack B: lays weights out in the order that their kernels read them.
#include "kernels_c/gemm/formats.h"
#include "kernels_c/gemm/panels.h"
#include "kernels_c/integers.h"
#include "kernels_c/simd/shuffles.h"

// What a kernel finds in its panels.
typedef struct {
  int source_bits;  // Of an element of the filter.
  int bits;         // 32 for float32. A weight of 8 bits keeps the filter's zero point.
  int depth;        // The weights that an output has in a line.
  int nr;
  bool reads_int8;  // As it is stored, and not as operands.
  bool has_scales;  // As a third argument, and as a line after the biases.
} layout;

// Makes element `at` of the filter the i-th weight of an output in a line.
NK_INLINE int32_t pack_weight(const void* filter, int64_t at, int32_t zero_point, char* to, int i,
                              layout l) {
  if (l.source_bits == 32) {
    ((float*)to)[i] = ((const float*)filter)[at];
    return 0;
  }
  if (l.source_bits < 8) {
    const int64_t bit = at * l.bits;
    const int sign = 1 << (l.bits - 1);
    const int stored = ((const uint8_t*)filter)[bit >> 3] >> (bit & 7) & (2 * sign - 1);
    ((uint8_t*)to)[i % 4] ^= (uint8_t)(stored << i / 4 * l.bits);  // It holds the offset, `sign`.
    return (stored ^ sign) - sign;
  }
  const int32_t stored = (int32_t)nk_read_integer(filter, at, l.source_bits / 8);
  if (l.bits == 8) ((int8_t*)to)[i] = (int8_t)stored;
  if (l.bits == 16) ((int16_t*)to)[i] = (int16_t)(stored - zero_point);
  if (l.bits == 32) ((float*)to)[i] = (float)(stored - zero_point);
  return stored - zero_point;
}

// Writes one output's weights, and returns their sum if they are integers.
NK_INLINE uint32_t pack_output(nk_pack_params p, const void* filter, int64_t start, char* to,
                               int64_t line_size, layout l) {
  uint32_t sum = 0;
  int place = 0;
  for (int64_t row = 0; row < p.rows; row++) {
    for (int64_t column = 0; column < p.columns; column++) {
      int64_t at = start + row * p.row_stride + column * p.column_stride;
      int64_t left = p.inputs;
      for (; place == 0 && left >= l.depth; left -= l.depth, to += line_size) {
        NK_UNROLL for (int i = 0; i < l.depth; i++, at += p.input_stride) {
          sum += pack_weight(filter, at, p.zero_point, to, i, l);
        }
      }
      for (; left > 0; left--, at += p.input_stride) {
        sum += pack_weight(filter, at, p.zero_point, to, place, l);
        if (++place == l.depth) place = 0, to += line_size;
      }
      const bool run_ends = p.run_columns == 1 || column == p.columns - 1;
      if (run_ends && place > 0) place = 0, to += line_size;
      if (run_ends) to += p.run_gap * line_size;
    }
  }
  return sum;
}

// What pack_output does, for a multiple of four float32 outputs whose weights adjoin along one axis
// or the other. Weights that are computed or trained are packed on every run.
NK_INLINE void pack_by_fours(nk_pack_params p, const float* filter, char* to, int64_t line_size,
                             const int64_t count) {
  for (int64_t tap = 0; tap < p.rows * p.columns; tap++, to += p.inputs * line_size) {
    const float* from = filter + tap / p.columns * p.row_stride + tap % p.columns * p.column_stride;
    if (p.output_stride == 1) {
      for (int64_t i = 0; i < p.inputs; i++) {
        for (int64_t o = 0; o < count; o += 4) {
          memcpy(to + i * line_size + 4 * o, from + i * p.input_stride + o, sizeof(v16));
        }
      }
      continue;
    }
    for (int64_t next = 0; next < p.inputs; next += 4) {
      const int64_t i = nk_min(next, p.inputs - 4);  // The last squares overlap.
      for (int64_t o = 0; o < count; o += 4) {
        v16 v[4];
        NK_UNROLL for (int k = 0; k < 4; k++) {
          memcpy(&v[k], from + (o + k) * p.output_stride + i, sizeof *v);
        }
        transpose_vectors(v, 4, 4, sizeof *from);
        NK_UNROLL for (int k = 0; k < 4; k++) {
          memcpy(to + (i + k) * line_size + 4 * o, &v[k], sizeof *v);
        }
      }
    }
  }
}

NK_INLINE nk_status pack(const nk_pack_params* p, void* const* args, nk_range range, layout l) {
  const uint32_t* biases = args[1];
  const int64_t padded_outputs = nk_whole_vectors(p->outputs), word = l.depth * l.bits / 8;
  uint32_t input_zero = l.depth > 1 ? nk_operand_zero(p->input_zero_point) : 0;
  if (l.reads_int8) input_zero = p->input_zero_point + NK_BYTE_OFFSET;
  const int zeros = l.bits == 4 ? 0x88 : l.bits == 2 ? 0xAA : 0;
  char* packed = args[2 + l.has_scales];
  char* sums = packed + padded_outputs * p->output_size;
  const bool by_fours = l.source_bits == 32 && l.depth == 1 &&
                        (p->output_stride == 1 || (p->input_stride == 1 && p->inputs >= 4));
  const int64_t block = nk_min(l.nr, 16);  // Outputs that fill a cache line.
  for (int64_t group = range.row_begin; group < range.row_end; group++) {
    for (int64_t index = range.channel_begin; index < range.channel_end; index++) {
      const int64_t first = index * l.nr;
      const int64_t width = nk_min(padded_outputs - first, l.nr);
      char* panel = packed + (group * padded_outputs + first) * p->output_size;
      const int64_t count = nk_min(p->outputs - first, width);
      const bool is_filled =
          by_fours && count == l.nr && p->output_size == 4 * (1 + p->rows * p->columns * p->inputs);
      if (!is_filled) memset(panel, zeros, (size_t)(width * p->output_size));
      for (int64_t i = 0; i < count; i++) {
        const int64_t start = p->start + group * p->group_stride + (first + i) * p->output_stride;
        char* weights = panel + 4 * width * (1 + l.has_scales) + word * i;
        uint32_t sum = 0;
        if (!by_fours || i >= count / 4 * 4) {
          sum = pack_output(*p, args[0], start, weights, word * width, l);
        } else if (i % block == 0) {
          const float* from = (const float*)args[0] + start;
          if (i + block <= count) {
            pack_by_fours(*p, from, weights, word * width, block);
          } else {
            pack_by_fours(*p, from, weights, word * width, (count - i) / 4 * 4);
          }
        }
        uint32_t bias = 0;
        if (biases != NULL) memcpy(&bias, biases + group * p->outputs + first + i, sizeof bias);
        bias -= input_zero * sum;
        memcpy(panel + 4 * i, &bias, sizeof bias);
        if (l.has_scales) memcpy(panel + 4 * (width + i), (float*)args[2] + first + i, 4);
        if (p->keeps_sums) memcpy(sums + 4 * (first + i), &sum, sizeof sum);
      }
    }
  }
  return NK_STATUS_OK;
}

#define PACKING(name, ...) \
  NK_KERNEL(name, nk_pack_params) { return pack(p, args, range, (layout){__VA_ARGS__}); }

PACKING(pack_gemm_f32, 32, 32, 1, NK_NR, .reads_int8 = false)
PACKING(pack_gemm_f32_thin, 32, 32, NK_LANES, NK_NR, .reads_int8 = false)
PACKING(pack_gemm_f32_f16, 16, 16, 1, NK_NR, .reads_int8 = false)
PACKING(pack_gemm_f32_i8, 8, 8, 1, NK_NR, .has_scales = true)
PACKING(pack_gemm_i8, 8, 32 / NK_DOT_DEPTH, NK_DOT_DEPTH, NK_NR, .reads_int8 = false)
PACKING(pack_gemv_i8_thin, 8, 8, 4 * NK_LANES, NK_NR, .reads_int8 = true)
PACKING(pack_gemv_i4, 4, 4, 8, NK_GEMV_NR, .reads_int8 = true)
PACKING(pack_gemv_i2, 2, 2, 16, NK_GEMV_NR, .reads_int8 = true)
PACKING(pack_depthwise_f32, 32, 32, 1, NK_LANES, .reads_int8 = false)
PACKING(pack_depthwise_i8, 8, 32, 1, NK_LANES, .reads_int8 = false)
#if NK_DOT_DEPTH == 2
PACKING(pack_gemm_i16, 16, 16, 2, NK_NR, .reads_int8 = false)
PACKING(pack_gemm_i8_bytes, 8, 8, 2, NK_NR, .reads_int8 = false)
PACKING(pack_gemv_i8, 8, 8, 4, NK_GEMV_NR, .reads_int8 = true)
#elif defined(NK_BUILD_AVX512)
PACKING(pack_gemm_i8_amx, 8, 8, 4, NK_AMX_NR_VECTORS* NK_LANES, .reads_int8 = false)
#endif
