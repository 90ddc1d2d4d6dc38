// Vectors of NK_LANES 32-bit lanes, for files named *.simd.c.
//
// vf (float) and vi (int32_t) are GNU vector types, so C's operators work on them and a comparison
// gives a vi of 0 or -1. Each instruction set adds only what operators cannot say. A function
// ending in _n touches the first n lanes' memory alone, 0 <= n <= NK_LANES, and loads 0 elsewhere.
#ifndef NK_SIMD_H
#define NK_SIMD_H

#include <string.h>

#include "kernels_c/kernel.h"

#if defined(NK_BUILD_AVX512)
#define NK_LANES 16
#define NK_FOR_THIS_ISA(name) name##_avx512
#define NK_REGISTERS 32
#elif defined(NK_BUILD_AVXVNNI)
#define NK_LANES 8
#define NK_FOR_THIS_ISA(name) name##_avxvnni
#define NK_REGISTERS 16
#elif defined(NK_BUILD_AVX2)
#define NK_LANES 8
#define NK_FOR_THIS_ISA(name) name##_avx2
#define NK_REGISTERS 16
#elif defined(NK_BUILD_NEON_DOT)
#define NK_LANES 4
#define NK_FOR_THIS_ISA(name) name##_neon_dot
#define NK_REGISTERS 32
#elif defined(NK_BUILD_NEON)
#define NK_LANES 4
#define NK_FOR_THIS_ISA(name) name##_neon
#define NK_REGISTERS 32
#else
#define NK_LANES 4
#define NK_FOR_THIS_ISA(name) name##_portable
#define NK_REGISTERS 16
#endif

typedef float vf __attribute__((vector_size(4 * NK_LANES)));
typedef int32_t vi __attribute__((vector_size(4 * NK_LANES)));

#define NK_UNROLL _Pragma("GCC unroll 32")

// Stops the compiler from loading a vector again at each of its uses.
#ifdef __x86_64__
#define NK_KEEP_IN_REGISTER(x) __asm__("" : "+v"(x))
#else
#define NK_KEEP_IN_REGISTER(x) __asm__("" : "+w"(x))
#endif

// Stops the compiler from deriving a loop's other variables from this one, which is slower.
#define NK_OPAQUE(x) __asm__("" : "+r"(x))

NK_INLINE vf vf_splat(float x) { return x - (vf){0}; }
NK_INLINE vi vi_splat(int32_t x) { return x + (vi){0}; }
NK_INLINE vf vf_from_vi(vi x) { return __builtin_convertvector(x, vf); }
NK_INLINE vi vi_select(vi mask, vi yes, vi no) { return (mask & yes) | (~mask & no); }
NK_INLINE vf vf_select(vi mask, vf yes, vf no) { return (vf)vi_select(mask, (vi)yes, (vi)no); }

NK_INLINE vf vf_load(const float* from) {
  vf x;
  memcpy(&x, from, sizeof x);
  return x;
}

NK_INLINE vi vi_load(const int32_t* from) {
  vi x;
  memcpy(&x, from, sizeof x);
  return x;
}

NK_INLINE void vf_store(float* to, vf x) { memcpy(to, &x, sizeof x); }
NK_INLINE void vi_store(int32_t* to, vi x) { memcpy(to, &x, sizeof x); }

// Each of these defines:
//   vf_fma(a, b, c)           a * b + c, rounded once where the instruction set can
//   vf_min(a, b), vf_max      b if either is NaN
//   vi_min(a, b), vi_max
//   vf_sqrt(x)
//   vi_round(x)               to nearest even, for |x| < 2^31
//   vf_load_n, vf_store_n
//   vi_load_i8, vi_load_i8_n      sign-extending
//   vi_store_i8, vi_store_i8_n    saturating
#if defined(NK_BUILD_AVX512)
#include "kernels_c/simd/avx512.h"
#elif defined(NK_BUILD_AVX2)
#include "kernels_c/simd/avx2.h"
#elif defined(NK_BUILD_NEON)
#include "kernels_c/simd/neon.h"
#else
#include "kernels_c/simd/portable.h"
#endif

NK_INLINE vi vi_load_n(const int32_t* from, int n) { return (vi)vf_load_n((const float*)from, n); }
NK_INLINE void vi_store_n(int32_t* to, vi x, int n) { vf_store_n((float*)to, (vf)x, n); }

// `sums + a * b`, for a register tile. Given AVX2's intrinsic, GCC moves and spills the sums.
NK_INLINE vf vf_accumulate(vf sums, vf a, vf b) {
#if defined(NK_BUILD_AVX2)
  __asm__("vfmadd231ps %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
  return sums;
#else
  return vf_fma(a, b, sums);
#endif
}

// NaN passes through.
NK_INLINE vf vf_clamp(vf x, vf low, vf high) { return vf_min(high, vf_max(low, x)); }

NK_INLINE float vf_sum(vf x) {
  NK_UNROLL for (int width = NK_LANES / 2; width > 0; width /= 2) {
    NK_UNROLL for (int i = 0; i < width; i++) x[i] += x[i + width];
  }
  return x[0];
}

#endif
