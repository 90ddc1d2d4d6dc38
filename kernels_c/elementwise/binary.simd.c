// Functions of two float32 or int8 tensors.
#include <complex.h>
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

// hypotf by an older name: its own would tie a wheel to glibc 2.35.
static float magnitude(float a, float b) { return cabsf(CMPLXF(a, b)); }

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
      return each_lane(magnitude, a, b);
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

// One input along one row. An element that repeats is read from a vector of copies, with the index
// masked to 0, so that one loop serves every kind of broadcast.
typedef struct {
  const void* elements;
  int64_t index_mask;
  vf scale;
  vi zero_point;
} operand;

NK_INLINE operand operand_of(const nk_binary_params* p, int place) {
  return (operand){NULL, -p->broadcast.steps[place], vf_splat(p->scales[place]),
                   vi_splat(p->zero_points[place])};
}

NK_INLINE void start_row(operand* x, bool quantized, const void* input, int64_t offset,
                         vf* copies) {
  x->elements = (const char*)input + offset * (quantized ? 1 : sizeof(float));
  if (x->index_mask) return;
  if (quantized) memset(copies, *(const uint8_t*)x->elements, NK_LANES);
  if (!quantized) *copies = vf_splat(*(const float*)x->elements);
  x->elements = copies;
}

NK_INLINE vf read_operand(const operand* x, bool quantized, int64_t i, int n) {
  i &= x->index_mask;
  if (!quantized) return vf_read((const float*)x->elements + i, n);
  return vf_from_vi(vi_read_i8((const int8_t*)x->elements + i, n) - x->zero_point) * x->scale;
}

// Everything that a row's loop keeps in registers.
typedef struct {
  nk_binary_function function;
  bool quantized;
  operand a, b;
  vf low, high;
} formula;

NK_INLINE vf unclamped(const formula* f, int64_t i, int n) {
  return apply(f->function, read_operand(&f->a, f->quantized, i, n),
               read_operand(&f->b, f->quantized, i, n));
}

NK_INLINE vf clamped(const formula* f, int64_t i, int n) {
  vf y = unclamped(f, i, n);
  if (f->quantized && f->function == NK_BINARY_DIV) y = vf_select(y == y, y, (vf){0});
  return vf_clamp(y, f->low, f->high);
}

NK_INLINE nk_status binary(nk_binary_function function, bool quantized, const nk_binary_params* p,
                           void* const* args, nk_range range) {
  formula f = {function,         quantized,        operand_of(p, 0),
               operand_of(p, 1), vf_splat(p->low), vf_splat(p->high)};
  vf copies[2];
  const vi zero_point = vi_splat(p->output_zero_point);
  const int64_t begin = range.channel_begin, end = range.channel_end;
  NK_EACH_ROW(cursor, &p->broadcast, range) {
    start_row(&f.a, quantized, args[0], cursor.offsets[0], &copies[0]);
    start_row(&f.b, quantized, args[1], cursor.offsets[1], &copies[1]);
    float* floats = (float*)args[2] + cursor.row * p->broadcast.channels;
    int8_t* bytes = (int8_t*)args[2] + cursor.row * p->broadcast.channels;
    if (quantized) {
      NK_WRITE_BYTES(bytes, begin, end, vi_round(clamped(&f, i, n)) + zero_point);
    } else if (function >= NK_BINARY_EQUAL) {
      NK_EACH_VECTOR(begin, end, vi_write_i8(bytes + i, (vi)unclamped(&f, i, n) & 1, n));
    } else {
      NK_WRITE_FLOATS(floats, begin, end, clamped(&f, i, n));
    }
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
    CASE(PRELU, false);
    CASE(SQUARED_DIFFERENCE, false);
    default:
      return binary(p->function, false, p, args, range);
  }
}

NK_TILED_KERNEL(binary_i8, nk_binary_params, 1, 64) {
  switch (p->function) {
    CASE(ADD, true);
    CASE(MUL, true);
    CASE(MAXIMUM, true);
    CASE(PRELU, true);
    default:
      return binary(p->function, true, p, args, range);
  }
}
