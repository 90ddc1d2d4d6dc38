// AVX2 and AVX-512 have the same operations on bytes and words, which GNU vectors cannot say.
// Those that pack or unpack work within each 16 bytes, so packing undoes unpacking.
#ifndef NK_ELEMENTWISE_X86_H
#define NK_ELEMENTWISE_X86_H

#include "kernels_c/simd/simd.h"

#if defined(NK_BUILD_AVX512)
#define NK_X86(name) _mm512_##name
typedef __m512i nk_x86;
NK_INLINE bool vi_any(vi mask) { return _mm512_movepi32_mask((nk_x86)mask) != 0; }
NK_INLINE vf vf_rsqrt_estimate(vf x) { return _mm512_rsqrt14_ps(x); }
#elif defined(NK_BUILD_AVX2)
#define NK_X86(name) _mm256_##name
typedef __m256i nk_x86;
NK_INLINE bool vi_any(vi mask) { return _mm256_movemask_ps((vf)mask) != 0; }
NK_INLINE vf vf_rsqrt_estimate(vf x) { return _mm256_rsqrt_ps(x); }
#endif

#endif
