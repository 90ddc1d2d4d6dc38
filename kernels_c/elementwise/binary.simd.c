// Functions of two float32 or int8 tensors.
#include <math.h>

#include "kernels_c/elementwise/broadcast.h"
#include "kernels_c/simd/lanes.h"

// In float32 a quotient just under a whole number could round up to it.
static float floor_divide(float a, float b) { return (float)floor((double)a / b); }

// Takes the divisor's sign.
static float floor_mod(float a, float b) {
  const float rest = fmodf(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static vf each_lane(float (*function)(float, float), vf a, vf b) {
  for (int i = 0; i < NK_LANES; i++) a[i] = function(a[i], b[i]);
  return a;
}

// A comparison gives the bits of its mask.
NK_INLINE vf apply(nk_binary_function function, vf a, vf b) {
  switch (function) {
    case NK_BINARY_ADD:
      return a + b;
    case NK_BINARY_SUB:
      return a - b;
    case NK_BINARY_MUL:
      return a * b;
    case NK_BINARY_DIV:
      return a / b;
    case NK_BINARY_MAXIMUM:
      return vf_max(a, b);
    case NK_BINARY_MINIMUM:
      return vf_min(a, b);
    case NK_BINARY_PRELU:
      return vf_select(a >= 0.0f, a, a * b);
    case NK_BINARY_SQUARED_DIFFERENCE:
      return (a - b) * (a - b);
    case NK_BINARY_POW:
      return each_lane(powf, a, b);
    case NK_BINARY_ATAN2:
      return each_lane(atan2f, a, b);
    case NK_BINARY_HYPOT:
      return each_lane(hypotf, a, b);
    case NK_BINARY_FLOOR_MOD:
      return each_lane(floor_mod, a, b);
    case NK_BINARY_EQUAL:
      return (vf)(a == b);
    case NK_BINARY_NOT_EQUAL:
      return (vf)(a != b);
    case NK_BINARY_LESS:
      return (vf)(a < b);
    case NK_BINARY_LESS_EQUAL:
      return (vf)(a <= b);
    default:
      return each_lane(floor_divide, a, b);
  }
}

// One input along one row.
typedef struct {
  const void* elements;
  bool repeats;
  vf repeated;
  vf scale;
  vi zero_point;
} operand;

NK_INLINE vf real(const operand* x, vi stored) {
  return vf_from_vi(stored - x->zero_point) * x->scale;
}

NK_INLINE void start_row(operand* x, bool quantized, const void* input, int64_t offset) {
  const int8_t* bytes = (const int8_t*)input + offset;
  const float* floats = (const float*)input + offset;
  x->elements = quantized ? (const void*)bytes : floats;
  if (x->repeats) x->repeated = quantized ? real(x, vi_splat(*bytes)) : vf_splat(*floats);
}

NK_INLINE vf read_operand(const operand* x, bool quantized, int64_t i, int n) {
  if (x->repeats) return x->repeated;
  if (quantized) return real(x, vi_read_i8((const int8_t*)x->elements + i, n));
  return vf_read((const float*)x->elements + i, n);
}

NK_INLINE void binary_rows(nk_binary_function function, bool quantized, bool a_repeats,
                           bool b_repeats, const nk_binary_params* p, void* const* args,
                           nk_range range) {
  operand a = {NULL, a_repeats, {0}, vf_splat(p->scales[0]), vi_splat(p->zero_points[0])};
  operand b = {NULL, b_repeats, {0}, vf_splat(p->scales[1]), vi_splat(p->zero_points[1])};
  const vf low = vf_splat(p->low), high = vf_splat(p->high);
  const vi zero_point = vi_splat(p->output_zero_point);
  NK_EACH_ROW(cursor, &p->broadcast, range) {
    start_row(&a, quantized, args[0], cursor.offsets[0]);
    start_row(&b, quantized, args[1], cursor.offsets[1]);
    float* floats = (float*)args[2] + cursor.row * p->broadcast.channels;
    int8_t* bytes = (int8_t*)args[2] + cursor.row * p->broadcast.channels;
    NK_EACH_VECTOR(range.channel_begin, range.channel_end, {
      vf y = apply(function, read_operand(&a, quantized, i, n), read_operand(&b, quantized, i, n));
      if (function >= NK_BINARY_EQUAL) {
        vi_write_i8(bytes + i, (vi)y & 1, n);
      } else if (quantized) {
        if (function == NK_BINARY_DIV) y = vf_select(y == y, y, (vf){0});
        vi_write_i8(bytes + i, vi_round(vf_clamp(y, low, high)) + zero_point, n);
      } else {
        vf_write(floats + i, vf_clamp(y, low, high), n);
      }
    });
  }
}

// At most one input repeats, or the row would have a single channel.
NK_INLINE nk_status binary(nk_binary_function function, bool quantized, const nk_binary_params* p,
                           void* const* args, nk_range range) {
  const bool a_repeats = !p->broadcast.steps[0], b_repeats = !p->broadcast.steps[1];
  if (a_repeats || b_repeats) {
    binary_rows(function, quantized, a_repeats, !a_repeats, p, args, range);
  } else {
    binary_rows(function, quantized, false, false, p, args, range);
  }
  return NK_STATUS_OK;
}

// The common functions get loops of their own. The rest choose once a vector, which keeps the
// build short.
#define CASE(name, quantized) \
  case NK_BINARY_##name:      \
    return binary(NK_BINARY_##name, quantized, p, args, range)

NK_TILED_KERNEL(binary_f32, nk_binary_params, 1, 64) {
  switch (p->function) {
    CASE(ADD, false);
    CASE(SUB, false);
    CASE(MUL, false);
    CASE(DIV, false);
    CASE(MAXIMUM, false);
    CASE(MINIMUM, false);
    CASE(PRELU, false);
    CASE(SQUARED_DIFFERENCE, false);
    default:
      return binary(p->function, false, p, args, range);
  }
}

NK_TILED_KERNEL(binary_i8, nk_binary_params, 1, 64) {
  switch (p->function) {
    CASE(ADD, true);
    CASE(SUB, true);
    CASE(MUL, true);
    CASE(MAXIMUM, true);
    CASE(PRELU, true);
    default:
      return binary(p->function, true, p, args, range);
  }
}
