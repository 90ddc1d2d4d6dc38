// Part of simd.h: plain C, which compilers turn into SSE2 or NEON.
#include <math.h>

NK_INLINE vf vf_fma(vf a, vf b, vf c) { return a * b + c; }
NK_INLINE vf vf_min(vf a, vf b) { return vf_select(a < b, a, b); }
NK_INLINE vf vf_max(vf a, vf b) { return vf_select(a > b, a, b); }
NK_INLINE vi vi_min(vi a, vi b) { return vi_select(a < b, a, b); }
NK_INLINE vi vi_max(vi a, vi b) { return vi_select(a > b, a, b); }

NK_INLINE vf vf_sqrt(vf x) {
  for (int i = 0; i < NK_LANES; i++) x[i] = sqrtf(x[i]);
  return x;
}

NK_INLINE vi vi_round(vf x) {
  // Adding 2^23 leaves no bits for a fraction. Larger values have none to begin with.
  const vf shift = vf_select(x < 0.0f, vf_splat(-0x1p23f), vf_splat(0x1p23f));
  const vi small = (x < 0x1p23f) & (x > -0x1p23f);
  return __builtin_convertvector(vf_select(small, (x + shift) - shift, x), vi);
}

NK_INLINE vf vf_load_n(const float* from, int n) {
  vf x = {0};
  NK_UNROLL for (int i = 0; i < NK_LANES; i++) {
    if (i < n) memcpy((float*)&x + i, from + i, sizeof *from);
  }
  return x;
}

NK_INLINE void vf_store_n(float* to, vf x, int n) {
  NK_UNROLL for (int i = 0; i < NK_LANES; i++) {
    if (i < n) memcpy(to + i, (float*)&x + i, sizeof *to);
  }
}

NK_INLINE vi vi_load_i8_n(const int8_t* from, int n) {
  vi x = {0};
  NK_UNROLL for (int i = 0; i < NK_LANES; i++) {
    if (i < n) x[i] = from[i];
  }
  return x;
}

NK_INLINE void vi_store_i8_n(int8_t* to, vi x, int n) {
  x = vi_min(vi_max(x, vi_splat(INT8_MIN)), vi_splat(INT8_MAX));
  NK_UNROLL for (int i = 0; i < NK_LANES; i++) {
    if (i < n) to[i] = (int8_t)x[i];
  }
}

NK_INLINE vi vi_load_i8(const int8_t* from) { return vi_load_i8_n(from, NK_LANES); }
NK_INLINE void vi_store_i8(int8_t* to, vi x) { vi_store_i8_n(to, x, NK_LANES); }
