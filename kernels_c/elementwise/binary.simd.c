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

// One input along one row. An element that repeats is read from a vector of copies, with a step of
// zero, so that one loop serves every kind of broadcast.
typedef struct {
  const char* next;
  int64_t step;  // Bytes from one channel to the next.
  vf scale;
  vi zero_point;
} operand;

NK_INLINE operand operand_of(const nk_binary_params* p, int place, int64_t size) {
  return (operand){NULL, p->broadcast.steps[place] * size, vf_splat(p->scales[place]),
                   vi_splat(p->zero_points[place])};
}

NK_INLINE void start_row(operand* x, bool quantized, const char* row, int64_t begin, vf* copies) {
  x->next = row + begin * x->step;
  if (x->step != 0) return;
  if (quantized) memset(copies, *(const uint8_t*)row, NK_LANES);
  if (!quantized) *copies = vf_splat(*(const float*)row);
  x->next = (const char*)copies;
}

NK_INLINE vf read_next(operand* x, bool quantized, int n) {
  const void* from = x->next;
  x->next += NK_LANES * x->step;
  if (!quantized) return vf_read(from, n);
  return vf_from_vi(vi_read_i8(from, n) - x->zero_point) * x->scale;
}

// Everything that a row's loop keeps in registers.
typedef struct {
  nk_binary_function function;
  bool quantized;
  operand a, b;
  vf low, high;
  vi zero_point;
} formula;

// The next n results, as floats or as the integers to be stored in bytes.
NK_INLINE vi next_results(formula* f, int n) {
  vf y = apply(f->function, read_next(&f->a, f->quantized, n), read_next(&f->b, f->quantized, n));
  if (!f->quantized && f->function >= NK_BINARY_EQUAL) return (vi)y & 1;
  if (f->quantized && f->function == NK_BINARY_DIV) y = vf_select(y == y, y, (vf){0});
  y = vf_clamp(y, f->low, f->high);
  return f->quantized ? vi_round(y) + f->zero_point : (vi)y;
}

// A row ends in a whole vector that overlaps the one before it, unless it is shorter than that.
NK_INLINE void write_row(formula* f, void* row, int64_t begin, int64_t end) {
  const int64_t rest = (end - begin) % NK_LANES, whole = end - begin > NK_LANES ? end - rest : end;
  const bool in_bytes = f->quantized || f->function >= NK_BINARY_EQUAL;
  if (f->quantized) {
    NK_WRITE_BYTES((int8_t*)row, begin, whole, ((void)i, next_results(f, n)));
  } else if (in_bytes) {
    NK_EACH_VECTOR(begin, whole, vi_write_i8((int8_t*)row + i, next_results(f, n), n));
  } else {
    NK_WRITE_FLOATS((float*)row, begin, whole, ((void)i, (vf)next_results(f, n)));
  }
  if (whole == end) return;
  f->a.next -= (NK_LANES - rest) * f->a.step;
  f->b.next -= (NK_LANES - rest) * f->b.step;
  const vi last = next_results(f, NK_LANES);
  if (in_bytes) vi_store_i8((int8_t*)row + end - NK_LANES, last);
  if (!in_bytes) vf_store((float*)row + end - NK_LANES, (vf)last);
}

NK_INLINE nk_status binary(nk_binary_function function, bool quantized, const nk_binary_params* p,
                           void* const* args, nk_range range) {
  const nk_broadcast* broadcast = &p->broadcast;
  const int64_t size = quantized ? 1 : sizeof(float), begin = range.channel_begin;
  const int64_t row_size = broadcast->channels * (function >= NK_BINARY_EQUAL ? 1 : size);
  const int64_t a_stride = broadcast->strides[0][0] * size,
                b_stride = broadcast->strides[0][1] * size;
  formula f = {
      function,         quantized,         operand_of(p, 0, size),        operand_of(p, 1, size),
      vf_splat(p->low), vf_splat(p->high), vi_splat(p->output_zero_point)};
  vf copies[2];
  char* output = (char*)args[2] + range.row_begin * row_size;
  for (int64_t row = range.row_begin; row < range.row_end;) {
    // The rows along the innermost axis are evenly spaced.
    const nk_cursor cursor = nk_cursor_at(broadcast, row);
    const int64_t even = nk_max(broadcast->sizes[0] - cursor.index[0], 1);
    const char* a = (const char*)args[0] + cursor.offsets[0] * size;
    const char* b = (const char*)args[1] + cursor.offsets[1] * size;
    for (const int64_t stop = nk_min(row + even, range.row_end); row < stop; row++) {
      start_row(&f.a, quantized, a, begin, &copies[0]);
      start_row(&f.b, quantized, b, begin, &copies[1]);
      write_row(&f, output, begin, range.channel_end);
      a += a_stride, b += b_stride, output += row_size;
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
    CASE(SUB, true);
    CASE(MUL, true);
    CASE(MAXIMUM, true);
    CASE(PRELU, true);
    default:
      return binary(p->function, true, p, args, range);
  }
}
