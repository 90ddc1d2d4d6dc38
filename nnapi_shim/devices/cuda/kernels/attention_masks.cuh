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
  enum { ROUNDS = (SURVEYED_ROWS * ROW_ITEMS + THREADS - 1) / THREADS };
#pragma unroll 8
  for (uint32_t round = 0; round < ROUNDS; round++) {
    if (ROUNDS == 1 && threadIdx.x - LANE >= SURVEYED_ROWS * ROW_ITEMS) return;
    const uint32_t item = min(round * THREADS + threadIdx.x, SURVEYED_ROWS * ROW_ITEMS - 1u);
    const uint32_t row = own.first_row + min(item / ROW_ITEMS * MASK_REPEATS, TILE_ROWS - 1u);
    const uint32_t turn = item / PAIRS / LAYERS % TURNS, layer = item / PAIRS % LAYERS;
    const uint32_t first = first_key(own, turn, layer);
    const mask_pair m = masks_at(OPERAND_NAMES, own.head, row, first + item % PAIRS * 2);
    const bool is_hidden = HIDES(m.at[0][0], m.at[1][0]) && HIDES(m.at[0][1], m.at[1][1]);
    const uint32_t visible = __ballot_sync(ALL_LANES, !is_hidden && first < own.keys);
    const uint32_t in_stretch = visible >> LANE << (WARP - PAIRS);
    if (LANE % PAIRS == 0 && in_stretch) atomicOr(&seen[turn], 1u << layer);
  }
}
