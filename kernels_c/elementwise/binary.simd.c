// Functions of two float32 or int8 tensors, and pairs of them.
#include <complex.h>
#include <math.h>

#include "kernels_c/elementwise/block.h"
#include "kernels_c/elementwise/x86.h"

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

typedef double vd __attribute__((vector_size(8 * NK_LANES)));
#define WIDEN(x) __builtin_convertvector(x, vd)

// exp(b log |a|), in doubles since b magnifies the logarithm's error. Lanes with a special operand,
// or a result near the ends of float32's range, are left to the C library.
static vf power(vf a, vf b) {
  // |a| = 2^n * m, and log m = 2 atanh(s), as in vf_log.
  const double ln2 = 0x1.62e42fefa39efp-1;
  const int32_t root_half = 0x3F3504F3;
  const vf size = vf_abs(a);
  const vi offset = (vi)size - root_half;
  const vd m = WIDEN((vf)((offset & 0x7FFFFF) + root_half)), s = (m - 1) / (m + 1);
  // Both series are summed by Estrin's scheme, whose chains are half as long as Horner's.
  const vd s2 = s * s, s4 = s2 * s2;
  const vd series = (2 + s2 * (2.0 / 3)) + s4 * (2.0 / 5 + s2 * (2.0 / 7)) +
                    s4 * s4 * (2.0 / 9 + s2 * (2.0 / 11) + s4 * (2.0 / 13));
  const vd exponent = WIDEN(b) * WIDEN(offset >> 23) + WIDEN(b) * (1 / ln2) * s * series;

  // The result is 2^k exp(r).
  const vd nearest = (exponent + 0x1.8p52) - 0x1.8p52, r = (exponent - nearest) * ln2;
  const vd r2 = r * r, r4 = r2 * r2;
  const vd high = (1.0 / 24 + r * (1.0 / 120)) + r2 * (1.0 / 720 + r * (1.0 / 5040));
  const vd sum = (1 + r) + r2 * (0.5 + r * (1.0 / 6)) + r4 * (high + r4 * (1.0 / 40320));
  const vf k = __builtin_convertvector(nearest, vf);
  const nk_bits bits = (nk_bits) __builtin_convertvector(sum, vf);
  const nk_bits scaled = bits + ((nk_bits)(k + 0x1.8p23f) << 23);

  const vf whole = b + 0x1.8p23f;  // Its last bit says whether b is odd.
  const vi is_zero = (a == 0.0f) & (b > 0.0f);
  vf y = (vf)((scaled & ~(nk_bits)is_zero) | ((nk_bits)a & (nk_bits)whole << 31));
  const vi in_range = (size >= 0x1p-126f) & (size < NK_INFINITY) & (vf_abs(k) < 126.0f);
  const vi has_sign = ((vi)a >= 0) | ((whole - 0x1.8p23f == b) & (vf_abs(b) < 0x1p22f));
  const vi is_done = (in_range | is_zero) & has_sign;
  if (vi_all(is_done)) return y;
  for (int i = 0; i < NK_LANES; i++) {
    if (!is_done[i]) y[i] = powf(a[i], b[i]);
  }
  return y;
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
      return power(a, b);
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

NK_INLINE vf next_result(nk_binary_function function, nk_reader* a, nk_reader* b, int n) {
  return apply(function, nk_next_floats(a, n), nk_next_floats(b, n));
}

NK_INLINE vf clamp_if(bool clamps, vf x, vf low, vf high) {
  return clamps ? vf_clamp(x, low, high) : x;
}

NK_INLINE nk_status binary_f32(nk_binary_function function, bool clamps, const nk_binary_params* p,
                               const nk_block* block) {
  const vf low = vf_splat(p->low), high = vf_splat(p->high);
  vi copies[2];
  NK_EACH_ROW(row, block, 2) {
    nk_reader a = nk_start_reading(row.x[0], sizeof(float), &copies[0]);
    nk_reader b = nk_start_reading(row.x[1], sizeof(float), &copies[1]);
    if (function >= NK_BINARY_EQUAL) {
      NK_WRITE_BYTES((int8_t*)row.y.at, 0, row.count,
                     ((void)i, (vi)next_result(function, &a, &b, n) & 1));
    } else {
      NK_WRITE_FLOATS((float*)row.y.at, 0, row.count,
                      ((void)i, clamp_if(clamps, next_result(function, &a, &b, n), low, high)));
    }
  }
  return NK_STATUS_OK;
}

// Without a clamp. Where the first operand is whole, a broadcast second one stays in a register.
NK_INLINE nk_status arithmetic(nk_binary_function function, const nk_binary_params* p,
                               const nk_block* block) {
  if (block->x[0].step == 0) return binary_f32(function, false, p, block);
  if (block->x[1].step == 0) {
    NK_EACH_ROW(row, block, 2) {
      const float* a = row.x[0].at;
      const vf b = vf_splat(*(const float*)row.x[1].at);
      NK_WRITE_FLOATS((float*)row.y.at, 0, row.count, apply(function, vf_read(a + i, n), b));
    }
    return NK_STATUS_OK;
  }
  NK_EACH_ROW(row, block, 2) {
    const float *a = row.x[0].at, *b = row.x[1].at;
    NK_WRITE_FLOATS((float*)row.y.at, 0, row.count,
                    apply(function, vf_read(a + i, n), vf_read(b + i, n)));
  }
  return NK_STATUS_OK;
}

// The common functions get loops of their own. The rest choose once a vector, which keeps the
// build short.
#define CASE(name, loop, ...) \
  case NK_BINARY_##name:      \
    return loop(NK_BINARY_##name, __VA_ARGS__)

NK_MAP_LOOP(binary_f32, nk_binary_params) {
  if (p->low == -NK_INFINITY && p->high == NK_INFINITY) {
    switch (p->function) {
      CASE(ADD, arithmetic, p, block);
      CASE(SUB, arithmetic, p, block);
      CASE(MUL, arithmetic, p, block);
      CASE(LESS, binary_f32, false, p, block);
      default:
        break;
    }
  }
  switch (p->function) {
    CASE(ADD, binary_f32, true, p, block);
    CASE(SUB, binary_f32, true, p, block);
    CASE(MUL, binary_f32, true, p, block);
    CASE(DIV, binary_f32, true, p, block);
    CASE(MAXIMUM, binary_f32, true, p, block);
    CASE(MINIMUM, binary_f32, true, p, block);
    CASE(PRELU, binary_f32, true, p, block);
    CASE(SQUARED_DIFFERENCE, binary_f32, true, p, block);
    default:
      return binary_f32(p->function, true, p, block);
  }
}

NK_INLINE nk_status ternary(nk_binary_function first, nk_binary_function second,
                            const nk_block* block) {
  vi copies[3];
  NK_EACH_ROW(row, block, 3) {
    nk_reader a = nk_start_reading(row.x[0], sizeof(float), &copies[0]);
    nk_reader b = nk_start_reading(row.x[1], sizeof(float), &copies[1]);
    nk_reader c = nk_start_reading(row.x[2], sizeof(float), &copies[2]);
    NK_WRITE_FLOATS((float*)row.y.at, 0, row.count,
                    ((void)i, apply(second, next_result(first, &a, &b, n), nk_next_floats(&c, n))));
  }
  return NK_STATUS_OK;
}

NK_INLINE nk_status ternary_ending(nk_binary_function second, const nk_ternary_params* p,
                                   const nk_block* block) {
  switch (p->first) {
    CASE(ADD, ternary, second, block);
    CASE(SUB, ternary, second, block);
    default:
      return ternary(NK_BINARY_MUL, second, block);
  }
}

NK_MAP_LOOP(ternary, nk_ternary_params) {
  switch (p->second) {
    CASE(ADD, ternary_ending, p, block);
    CASE(SUB, ternary_ending, p, block);
    default:
      return ternary_ending(NK_BINARY_MUL, p, block);
  }
}

NK_INLINE vi next_quantized(nk_binary_function function, const nk_binary_params* p, nk_reader* a,
                            nk_reader* b, int n) {
  vf y = apply(function, vf_from_vi(nk_next_bytes(a, n) - p->zero_points[0]) * p->scales[0],
               vf_from_vi(nk_next_bytes(b, n) - p->zero_points[1]) * p->scales[1]);
  if (function == NK_BINARY_DIV) y = vf_select(y == y, y, (vf){0});
  return vi_round(vf_clamp(y, vf_splat(p->low), vf_splat(p->high))) + p->output_zero_point;
}

#ifdef NK_X86
// A quarter of a vector of int8 as `(q - zero_point) * scale`. Below the exponent of 2^23, an
// unsigned byte is already a float.
NK_INLINE vf unpack(nk_x86 bytes, int quarter, int32_t zero_point, float scale) {
  const nk_x86 zero = {0}, exponent = NK_X86(set1_epi16)(0x4B00);
  nk_x86 x = bytes ^ NK_X86(set1_epi8)(INT8_MIN);
  x = quarter / 2 ? NK_X86(unpackhi_epi8)(x, zero) : NK_X86(unpacklo_epi8)(x, zero);
  x = quarter % 2 ? NK_X86(unpackhi_epi16)(x, exponent) : NK_X86(unpacklo_epi16)(x, exponent);
  return ((vf)x - (float)((1 << 23) + 128 + zero_point)) * scale;
}

// Gives next_quantized's results for whole vectors of bytes, and returns how many. It clamps last,
// four times as many lanes at once, which takes results that fit int32.
NK_INLINE int64_t write_byte_vectors(nk_binary_function function, const nk_binary_params* p,
                                     nk_reader* a, nk_reader* b, int8_t* to, int64_t count) {
  const float reach = 255 * 255 * (p->scales[0] + 1) * (p->scales[1] + 1);
  if (function > NK_BINARY_MUL || !(reach < 0x1p31f)) return 0;
  const nk_x86 zero_point = NK_X86(set1_epi16)((int16_t)p->output_zero_point);
  const nk_x86 low = NK_X86(set1_epi8)((int8_t)((int32_t)p->low + p->output_zero_point));
  const nk_x86 high = NK_X86(set1_epi8)((int8_t)((int32_t)p->high + p->output_zero_point));
  const bool clamps = p->high - p->low < 255;
  int64_t i = 0;
  for (; i + 4 * NK_LANES <= count; i += 4 * NK_LANES) {
    const nk_x86 x = (nk_x86)vi_load(nk_take(a, 4 * NK_LANES));
    const nk_x86 y = (nk_x86)vi_load(nk_take(b, 4 * NK_LANES));
    nk_x86 results[4], words[2];
    NK_UNROLL for (int k = 0; k < 4; k++) {
      results[k] = (nk_x86)vi_round(apply(function, unpack(x, k, p->zero_points[0], p->scales[0]),
                                          unpack(y, k, p->zero_points[1], p->scales[1])));
      if (k % 2 == 0) continue;
      words[k / 2] = NK_X86(packs_epi32)(results[k - 1], results[k]);
      words[k / 2] = NK_X86(adds_epi16)(words[k / 2], zero_point);
    }
    nk_x86 bytes = NK_X86(packs_epi16)(words[0], words[1]);
    if (__builtin_expect(clamps, false))
      bytes = NK_X86(min_epi8)(NK_X86(max_epi8)(bytes, low), high);
    memcpy(to + i, &bytes, sizeof bytes);
  }
  return i;
}
#endif

NK_INLINE nk_status binary_i8(nk_binary_function function, nk_binary_params p,
                              const nk_block* block) {
  vi copies[2];
  NK_EACH_ROW(row, block, 2) {
    nk_reader a = nk_start_reading(row.x[0], 1, &copies[0]);
    nk_reader b = nk_start_reading(row.x[1], 1, &copies[1]);
    int64_t done = 0;
#ifdef NK_X86
    done = write_byte_vectors(function, &p, &a, &b, row.y.at, row.count);
#endif
    NK_WRITE_BYTES((int8_t*)row.y.at, done, row.count,
                   ((void)i, next_quantized(function, &p, &a, &b, n)));
  }
  return NK_STATUS_OK;
}

NK_MAP_LOOP(binary_i8, nk_binary_params) {
  switch (p->function) {
    CASE(ADD, binary_i8, *p, block);
    CASE(SUB, binary_i8, *p, block);
    CASE(MUL, binary_i8, *p, block);
    CASE(MAXIMUM, binary_i8, *p, block);
    CASE(PRELU, binary_i8, *p, block);
    default:
      return binary_i8(p->function, *p, block);
  }
}
