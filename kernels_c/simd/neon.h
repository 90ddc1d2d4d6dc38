// Part of simd.h: AArch64's Advanced SIMD.
#include <arm_neon.h>

NK_INLINE vf vf_fma(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }

// Not NEON's own minimum and maximum, which propagate a NaN from either operand.
NK_INLINE vf vf_min(vf a, vf b) { return vbslq_f32(vcltq_f32(a, b), a, b); }
NK_INLINE vf vf_max(vf a, vf b) { return vbslq_f32(vcgtq_f32(a, b), a, b); }
NK_INLINE vi vi_min(vi a, vi b) { return vminq_s32(a, b); }
NK_INLINE vi vi_max(vi a, vi b) { return vmaxq_s32(a, b); }
NK_INLINE vf vf_sqrt(vf x) { return vsqrtq_f32(x); }
NK_INLINE vi vi_round(vf x) { return vcvtnq_s32_f32(x); }

NK_INLINE vf vf_load_n(const float* from, int n) {
  if (n == NK_LANES) return vf_load(from);
  float32x2_t two = {0}, one = {0};
  if (n & 2) memcpy(&two, from, sizeof two);
  if (n & 1) memcpy(&one, from + (n & 2), sizeof *from);
  return n & 2 ? vcombine_f32(two, one) : vcombine_f32(one, two);
}

NK_INLINE void vf_store_n(float* to, vf x, int n) {
  if (n == NK_LANES) vf_store(to, x);
  if (n & 2) memcpy(to, &x, 2 * sizeof *to);
  if (n & 1) memcpy(to + (n & 2), &(float){n & 2 ? x[2] : x[0]}, sizeof *to);
}

NK_INLINE vi vi_load_i8_n(const int8_t* from, int n) {
  uint32_t four = 0;
  uint16_t two = 0;
  if (n == NK_LANES) memcpy(&four, from, sizeof four);
  if (n & 2) memcpy(&two, from, sizeof two);
  const uint32_t one = n & 1 ? (uint8_t)from[n & 2] : 0;
  return vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(four | two | one << 8 * (n & 2)))));
}

NK_INLINE void vi_store_i8_n(int8_t* to, vi x, int n) {
  const int16x4_t words = vqmovn_s32(x);
  const uint32_t bytes = ((uint32x2_t)vqmovn_s16(vcombine_s16(words, words)))[0];
  if (n == NK_LANES) memcpy(to, &bytes, sizeof bytes);
  if (n & 2) memcpy(to, &bytes, 2);
  if (n & 1) to[n & 2] = (int8_t)(bytes >> 8 * (n & 2));
}

NK_INLINE vi vi_load_i8(const int8_t* from) { return vi_load_i8_n(from, NK_LANES); }
NK_INLINE void vi_store_i8(int8_t* to, vi x) { vi_store_i8_n(to, x, NK_LANES); }
