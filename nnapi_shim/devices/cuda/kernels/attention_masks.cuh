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
  enum { PAIRS = STRETCH / 2, ROW_PAIRS = TURNS * LAYERS * PAIRS };
  // A thread takes a pair of keys, in one band of the rows.
  enum { BAND = WHOLE(SURVEYED_ROWS, (ROW_PAIRS < THREADS ? THREADS / ROW_PAIRS : 1)) };
  enum { ITEMS = WHOLE(SURVEYED_ROWS, BAND) * ROW_PAIRS };
#pragma unroll 1
  for (uint32_t item = threadIdx.x; item - LANE < ITEMS; item += THREADS) {
    const uint32_t turn = item / PAIRS / LAYERS % TURNS, layer = item / PAIRS % LAYERS;
    const uint32_t first = first_key(own, turn, layer), key = first + item % PAIRS * 2;
    bool is_hidden = true;
#pragma unroll 9
    for (uint32_t k = 0; k < BAND; k++) {
      const uint32_t row = min((item / ROW_PAIRS * BAND + k) * MASK_REPEATS, TILE_ROWS - 1u);
      const mask_pair m = masks_at(OPERAND_NAMES, own.head, own.first_row + row, key);
      is_hidden &= HIDES(m.at[0][0], m.at[1][0]) & HIDES(m.at[0][1], m.at[1][1]);
    }
    const uint32_t visible = __ballot_sync(ALL_LANES, !is_hidden && first < own.keys);
    if (LANE % PAIRS == 0 && visible >> LANE << (WARP - PAIRS)) atomicOr(&seen[turn], 1u << layer);
  }
}
