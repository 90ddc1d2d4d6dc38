// Weights as the model stores them: a line of DEPTH for each column, BITS each, low bits first.
//
// An integer with its SIGN_BIT flipped counts up from zero, and less OFFSET is its number of units.
// Those have a float32 scale for each column, or a float16 one for each BLOCK of a line.
#pragma once

#include <ptx_halves.cuh>

#define PER_WORD (32 / BITS)
#define RUN_WORDS (RUN / PER_WORD)
#define FIELD (0xffffffffu >> (32 - BITS))

typedef VECTOR(uint32_t, RUN_WORDS) run_words;

// RUN neighbours in a line. They lie in one block.
typedef struct {
  run_words words;
  half_bits scale;
} weight_run;

typedef struct {
  const run_words* runs;
  const void* scales;
  const float* biases;  // Or NULL.
  uint32_t columns;
} matrix;

INLINE weight_run load_run(const matrix* m, uint32_t column, uint32_t k) {
  weight_run run = {m->runs[column * (DEPTH / RUN) + k / RUN]};
#if BLOCK
  run.scale = ((const half_bits*)m->scales)[column * ((DEPTH + BLOCK - 1) / BLOCK) + k / BLOCK];
#endif
  return run;
}

INLINE float column_scale(const matrix* m, uint32_t column) {
  return INTEGERS && !BLOCK ? ((const float*)m->scales)[column] : 1.0f;
}

// Weight k of the run, without its scale. An integer is laid in the mantissa of a power of two.
INLINE float unscaled_weight(const weight_run* run, int k) {
  const uint32_t word = run->words.at[k / PER_WORD], bit = k % PER_WORD * BITS;
  if (!INTEGERS) return BITS == 16 ? half_to_float(word >> bit) : __uint_as_float(word);
  const uint32_t place = bit % 16, power = (127 + 23 - place) << 23;
  const uint32_t laid =
      masked_and_flipped(word >> (bit - place), FIELD << place, power | SIGN_BIT << place);
  return __uint_as_float(laid) - ((1 << (23 - place)) + OFFSET);
}

#if BITS <= 16

// Weights that are half a word apart widen together. This is the first of pair j.
INLINE int first_of_pair(int j) { return j / (PER_WORD / 2) * PER_WORD + j % (PER_WORD / 2); }

// Pair j of the run in float16, with its block's scale but not its column's.
INLINE uint32_t weight_pair(const weight_run* run, int j) {
  const uint32_t word = run->words.at[j / (PER_WORD / 2)], bit = j % (PER_WORD / 2) * BITS;
  if (!INTEGERS) return word;
  const uint32_t both = 0x10001, place = bit % 8, power = (15 + 10 - place) << 10;
  const uint32_t laid = masked_and_flipped(word >> (bit - place), (FIELD << place) * both,
                                           (power | SIGN_BIT << place) * both);
  const uint32_t units = pair_difference(laid, (power | OFFSET << place) * both);
  return BLOCK ? pair_product(units, run->scale * both) : units;
}

#endif
