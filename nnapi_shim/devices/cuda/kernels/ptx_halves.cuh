// Arithmetic on two float16 numbers in a word, the first in its low bits.
#pragma once

INLINE uint32_t pair_of(float first, float second) {
#if __CUDA_ARCH__ >= 800
  uint32_t pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
#else
  return float_to_half(first) | (uint32_t)float_to_half(second) << 16;
#endif
}

INLINE uint32_t pair_difference(uint32_t a, uint32_t b) {
  asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

INLINE uint32_t pair_product(uint32_t a, uint32_t b) {
  asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

// `word & mask ^ flipped` in one instruction. The compiler takes two if both are constants.
INLINE uint32_t masked_and_flipped(uint32_t word, uint32_t mask, uint32_t flipped) {
  asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(word) : "r"(mask), "r"(flipped));
  return word;
}
