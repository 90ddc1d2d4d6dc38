// Merges what the layers of a block, and then the SPLITS blocks of a tile, have each found among
// their own keys. The order is fixed.
//
// Blocks that are CLUSTERED send each other their parts, and share out the rows to finish. Others
// leave theirs in global memory, for the last of them to finish.
#pragma once

#if CLUSTERED
#include <ptx_mailbox.cuh>
#endif

#define FINISHERS (CLUSTERED ? SPLITS : 1)
#define RUNS WHOLE(V_DEPTH, 4)  // Of a row of results.

// A softmax over some of the keys: the largest score, and the sum of the weights relative to it.
typedef struct __align__(8) {
  float largest, sum;
} tally;

typedef VECTOR(float, 4) run;

typedef struct {
  run mixed[LAYERS][LIVE_ROWS][V_SQUARES * 4 + 2];  // The margin spreads stores over the banks.
  tally tallies[LAYERS][LIVE_ROWS];
} layer_parts;

// Of the rows whose number leaves the finisher's rank by FINISHERS, but all the tallies.
typedef struct {
  run mixed[SPLITS][WHOLE(LIVE_ROWS, FINISHERS)][RUNS];
  tally tallies[SPLITS][LIVE_ROWS];
} block_parts;

#define COUNT_OF(parts) (sizeof parts.tallies / sizeof parts.tallies[0])

INLINE float weight_of(float score, float largest) { return quick_exp2((score - largest) * RATE); }

template <class Parts>
INLINE float largest_of(const Parts& parts, uint32_t row) {
  float largest = parts.tallies[0][row].largest;
  UNROLLED (k, COUNT_OF(parts)) largest = fmaxf(largest, parts.tallies[k][row].largest);
  return largest;
}

// One run of a row, whose values lie in `line`.
template <class Parts>
INLINE tally merge(const Parts& parts, uint32_t row, uint32_t line, uint32_t place, run* mixed) {
  tally whole = {largest_of(parts, row), 0};
  *mixed = {};
  UNROLLED (k, COUNT_OF(parts)) {
    const tally each = parts.tallies[k][row];
    const run values = parts.mixed[k][line][place];
    const float fading = COUNT_OF(parts) > 1 ? weight_of(each.largest, whole.largest) : 1;
    whole.sum = fmaf(each.sum, fading, whole.sum);
    UNROLLED (e, 4) mixed->at[e] = fmaf(values.at[e], fading, mixed->at[e]);
  }
  return whole;
}

#if CLUSTERED

INLINE void exchange(const layer_parts& layers, block_parts* blocks, mailbox* box, uint32_t own,
                     uint32_t round) {
  const uint32_t own_rows = (LIVE_ROWS + SPLITS - 1 - own) / SPLITS;
  const uint32_t bytes = own_rows * RUNS * sizeof(run) + LIVE_ROWS * sizeof(tally);
  if (threadIdx.x == 0) mailbox_expect(box, SPLITS * bytes);
  for (uint32_t item = threadIdx.x; item < LIVE_ROWS * RUNS; item += THREADS) {
    const uint32_t row = item / RUNS, place = item % RUNS;
    run mixed;
    const tally whole = merge(layers, row, row, place, &mixed);
    mailbox_send_floats(box, row % SPLITS, &blocks->mixed[own][row / SPLITS][place], mixed.at);
    for (uint32_t rank = place; rank < SPLITS; rank += RUNS) {
      mailbox_send(box, rank, &blocks->tallies[own][row].largest, __float_as_uint(whole.largest));
      mailbox_send(box, rank, &blocks->tallies[own][row].sum, __float_as_uint(whole.sum));
    }
  }
  mailbox_await(box, round);
}

#else

INLINE void publish(const layer_parts& layers, block_parts* blocks, uint32_t own) {
  for (uint32_t item = threadIdx.x; item < LIVE_ROWS * RUNS; item += THREADS) {
    const uint32_t row = item / RUNS, place = item % RUNS;
    run mixed;
    const tally whole = merge(layers, row, row, place, &mixed);
    blocks->mixed[own][row][place] = mixed;
    if (place == 0) blocks->tallies[own][row] = whole;
  }
  __syncthreads();
}

// Whether all the others have published. That leaves the count at 0, for the next run.
INLINE bool arrives_last(uint32_t* arrivals, uint32_t* shared_word) {
  if (threadIdx.x == 0) {
    __threadfence();
    *shared_word = atomicInc(arrivals, SPLITS - 1);
    __threadfence();
  }
  __syncthreads();
  return *shared_word == SPLITS - 1;
}

#endif

// Whether the scores of any row are so low that its hidden keys count. All finishers agree.
template <class Parts>
INLINE bool has_blind_row(const Parts& parts, share own) {
  bool is_blind = false;
  for (uint32_t row = LANE; row < LIVE_ROWS && own.first_row + row < ROWS; row += WARP) {
    is_blind |= largest_of(parts, row) <= BLIND_LEVEL;
  }
  return __ballot_sync(ALL_LANES, is_blind);
}

template <class Parts>
INLINE void finish(OPERANDS, const Parts& parts, share own) {
  for (uint32_t item = threadIdx.x; item < WHOLE(LIVE_ROWS, FINISHERS) * RUNS; item += THREADS) {
    const uint32_t line = item / RUNS, place = item % RUNS;
    const uint32_t row = line * FINISHERS + own.rank % FINISHERS;
    if (row >= LIVE_ROWS || own.first_row + row >= ROWS) return;
    run mixed;
    const float scale = __fdividef(1.0f, merge(parts, row, line, place, &mixed).sum);
    UNROLLED (e, 4) mixed.at[e] *= scale;
    UNROLLED (part, 4 / Y_RUN) {
      const uint32_t depth = 4 * place + part * Y_RUN;
      const uint32_t index = Y_AT(own.head, own.first_row + row) + depth * Y_STRIDE;
      if (V_DEPTH % 4 == 0 || depth < V_DEPTH) WRITE(y, index, &mixed.at[part * Y_RUN]);
    }
  }
}
