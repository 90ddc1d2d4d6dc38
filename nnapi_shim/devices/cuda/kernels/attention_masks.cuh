// The MASKS of attention, and which stretches of keys they hide.
//
// MASKED(score, a, b) applies an element of each mask, and HIDES(a, b) says whether those leave the
// key no weight whatever its score.
#pragma once

// The masks of one row and two neighbouring keys.
typedef struct {
  float at[2][2];  // By mask and key.
} mask_pair;

#define READ_MASK(m)                                                            \
  UNROLLED (turn, 2 / MASK##m##_RUN) {                                          \
    const uint32_t inside = min(key + turn, (uint32_t)KEYS - MASK##m##_RUN);    \
    mask##m##_type values[MASK##m##_RUN];                                       \
    READ(mask##m, MASK##m##_AT(head, row) + inside * MASK##m##_STRIDE, values); \
    UNROLLED (e, MASK##m##_RUN) pair.at[m][turn + e] = values[e];               \
  }

// Rows and keys past the end repeat the last ones.
INLINE mask_pair masks_at(OPERANDS, uint32_t head, uint32_t row, uint32_t key) {
  mask_pair pair = {};
  row = min(row, (uint32_t)ROWS - 1);
#if MASKS > 0
  READ_MASK(0)
#endif
#if MASKS > 1
  READ_MASK(1)
#endif
  return pair;
}

// Sets a bit in `seen` for each stretch of the block of which any of its rows sees a key: a word
// for each turn, and a bit for each layer. Each MASK_REPEATS consecutive rows have the same masks.
INLINE void survey_masks(OPERANDS, share own, uint32_t* seen) {
  enum { PAIRS = STRETCH / 2, ROW_ITEMS = TURNS * LAYERS * PAIRS };
  enum { ITEMS = SURVEYED_ROWS * ROW_ITEMS, ROUNDS = WHOLE(ITEMS, THREADS) };
  enum { BATCH = ROUNDS < 12 ? ROUNDS : 12 };  // Whose loads are under way together.
  if (ROUNDS == 1 && threadIdx.x - LANE >= ITEMS) return;
#pragma unroll 1
  for (uint32_t start = threadIdx.x; start < ROUNDS * THREADS; start += BATCH * THREADS) {
    uint32_t stretches[BATCH];
    bool sees[BATCH];
    UNROLLED (k, BATCH) {
      const uint32_t item = min(start + k * THREADS, ITEMS - 1u);
      const uint32_t row = own.first_row + min(item / ROW_ITEMS * MASK_REPEATS, TILE_ROWS - 1u);
      stretches[k] = item % ROW_ITEMS / PAIRS;
      const uint32_t first = first_key(own, stretches[k] / LAYERS, stretches[k] % LAYERS);
      const mask_pair m = masks_at(OPERAND_NAMES, own.head, row, first + item % PAIRS * 2);
      const bool is_hidden = HIDES(m.at[0][0], m.at[1][0]) & HIDES(m.at[0][1], m.at[1][1]);
      sees[k] = !is_hidden & (first < own.keys);
    }
    UNROLLED (k, BATCH) {
      const uint32_t in_stretch = __ballot_sync(ALL_LANES, sees[k]) >> LANE << (WARP - PAIRS);
      if (LANE % PAIRS == 0 && in_stretch)
        atomicOr(&seen[stretches[k] / LAYERS], 1u << stretches[k] % LAYERS);
    }
  }
}
