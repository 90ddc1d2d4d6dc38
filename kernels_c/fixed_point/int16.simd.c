// Loops that the compiler vectorises. Doubles hold the sums, as few processors multiply int64.
#include "kernels_c/elementwise/block.h"
#include "kernels_c/fixed_point/params.h"

NK_TILED_KERNEL(split_bytes, nk_split_bytes_params, 1, 64) {
  const int16_t* input = args[0];
  int8_t *high = args[1], *low = args[2];
  for (int64_t i = range.channel_begin; i < range.channel_end; i++) {
    high[i] = (int8_t)(input[i] >> 8);
    low[i] = (int8_t)((input[i] & 255) - 128);
  }
  return NK_STATUS_OK;
}

// Exact for a result of at most `reach` in size. That must be no more than 2^29.
NK_INLINE int32_t rounded(double x, nk_rounding by, int32_t reach) {
  x *= by.factor;
  // Truncation is the floor only of a positive number.
  x += __builtin_copysign(by.nudge, x) + (reach + 0.5);
  return (int32_t)x - reach;
}

NK_INLINE int16_t stored(double x, nk_rounding by, int32_t low, int32_t high) {
  x *= by.factor;
  x += __builtin_copysign(by.nudge, x) + (0.5 - INT16_MIN);
  // Bounds that the compiler cannot see keep it from branching.
  const double least = low - INT16_MIN, most = high - INT16_MIN;
  x = x > least ? x : least;
  return (int16_t)((int32_t)(x < most ? x : most) + INT16_MIN);
}

NK_INLINE nk_status rescale_rows(nk_rescale_sums_params p, int count, void* const* args,
                                 nk_range range) {
  const double *biases = args[0], *factors = biases + p.length, *nudges = factors + p.length;
  const int32_t* terms[NK_MAX_TERMS];
  for (int k = 0; k < count; k++) terms[k] = args[2 + k];
  int16_t* output = args[1];
  for (int64_t row = range.row_begin; row < range.row_end; row++) {
    for (int64_t i = range.channel_begin; i < range.channel_end; i++) {
      const int64_t at = row * p.length + i;
      double sum = biases[i];
      for (int k = 0; k < count; k++) sum += terms[k][at] * p.weights[k];
      output[at] = stored(sum, (nk_rounding){factors[i], nudges[i]}, p.low, p.high);
    }
  }
  return NK_STATUS_OK;
}

NK_TILED_KERNEL(rescale_sums, nk_rescale_sums_params, 1, 32) {
  if (p->count == 1) return rescale_rows(*p, 1, args, range);
  return p->count == 2 ? rescale_rows(*p, 2, args, range) : rescale_rows(*p, 4, args, range);
}

NK_INLINE void binary_rows(const nk_int16_binary_params* p, bool multiplies, int a_step, int b_step,
                           const nk_block* block) {
  const nk_rounding result = p->result, of_a = p->operands[0], of_b = p->operands[1];
  const int32_t low = p->low, high = p->high, sign = p->function == NK_BINARY_SUB ? -1 : 1;
  NK_EACH_ROW(row, block, 2) {
    const int16_t *a = row.x[0].at, *b = row.x[1].at;
    int16_t* output = row.y.at;
    for (int64_t i = 0; i < row.count; i++) {
      const int32_t x = a[i * a_step], y = b[i * b_step];
      const int32_t exact =
          multiplies ? x * y : rounded(x, of_a, 1 << 29) + sign * rounded(y, of_b, 1 << 29);
      output[i] = stored(exact, result, low, high);
    }
  }
}

NK_INLINE void binary(const nk_int16_binary_params* p, bool multiplies, const nk_block* block) {
  if (!block->x[0].step) {
    binary_rows(p, multiplies, 0, 1, block);
  } else if (!block->x[1].step) {
    binary_rows(p, multiplies, 1, 0, block);
  } else {
    binary_rows(p, multiplies, 1, 1, block);
  }
}

NK_MAP_LOOP(binary_i16, nk_int16_binary_params) {
  if (p->function == NK_BINARY_MUL) {
    binary(p, true, block);
  } else {
    binary(p, false, block);
  }
  return NK_STATUS_OK;
}
