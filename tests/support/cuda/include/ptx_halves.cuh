// The twin of kernels/ptx_halves.cuh.
#pragma once

INLINE uint32_t pair_of(float first, float second) {
  return float_to_half(first) | (uint32_t)float_to_half(second) << 16;
}

INLINE uint32_t pair_difference(uint32_t a, uint32_t b) {
  return pair_of(half_to_float(a) - half_to_float(b),
                 half_to_float(a >> 16) - half_to_float(b >> 16));
}

INLINE uint32_t pair_product(uint32_t a, uint32_t b) {
  return pair_of(half_to_float(a) * half_to_float(b),
                 half_to_float(a >> 16) * half_to_float(b >> 16));
}

INLINE uint32_t masked_and_flipped(uint32_t word, uint32_t mask, uint32_t flipped) {
  return (word & mask) ^ flipped;
}
