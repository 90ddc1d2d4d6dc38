// Attention, by an online softmax. The ROWS of a head are all the queries that share its keys.
//
// A tile is TILE_ROWS of them, sixteen to a warp. Its keys are dealt out in stretches: among SPLITS
// blocks, and in each among LAYERS of warps, which take one stretch in each of their TURNS.
#include "access.cuh"
#include "attention_squares.cuh"

#define WHOLE(count, unit) (((count) + (unit) - 1) / (unit))
#define TURNS WHOLE(KEYS, (SPLITS * LAYERS * STRETCH))
#define LAYER_THREADS (THREADS / LAYERS)
#define STAGES (TURNS > 1 ? 2 : 1)
#define LIVE_ROWS (ROWS < TILE_ROWS ? ROWS : TILE_ROWS)
#define DEPTH_SQUARES WHOLE(DEPTH, SIDE)
#define V_SQUARES WHOLE(V_DEPTH, SIDE)
#define KEY_SQUARES (STRETCH / SIDE)
#define IS_RAGGED (HAS_KEY_COUNT || KEYS % STRETCH)  // Whether the last stretch may be short.

// A block's share of the work.
typedef struct {
  uint32_t head, first_row, rank, keys;
} share;

INLINE uint32_t first_key(share own, uint32_t turn, uint32_t layer) {
  return ((turn * LAYERS + layer) * SPLITS + own.rank) * STRETCH;
}

#include "attention_caches.cuh"
#include "attention_masks.cuh"
#include "attention_merging.cuh"
#ifdef PARTS
#include "map.cuh"
#endif

typedef struct {
  union {
    struct {
      Q_TYPE q[TILE_ROWS][Q_PITCH];
      K_TYPE k[STAGES][LAYERS][K_ELEMENTS];
      V_TYPE v[STAGES][LAYERS][V_ELEMENTS];
    } operands;
    layer_parts layers;
  };
#if CLUSTERED
  block_parts blocks;
  mailbox box;
#endif
  uint32_t arrivals, seen[SKIPS ? TURNS : 1];
} storage;

static_assert(sizeof(storage) <= SHARED_BYTES && sizeof(block_parts) <= PARTS_BYTES);
#define SHARED (*(storage*)shared_memory())

INLINE void load_queries(OPERANDS, share own) {
  enum { Q_RUNS = DEPTH_SQUARES * SIDE / Q_RUN, ITEMS = TILE_ROWS * Q_RUNS };
  typedef VECTOR(Q_TYPE, Q_RUN) q_run;
#pragma unroll 2
  for (uint32_t round = 0; round < WHOLE(ITEMS, THREADS); round++) {
    const uint32_t item = round * THREADS + threadIdx.x;
    if (ITEMS % THREADS && item >= ITEMS) break;
    const uint32_t row = own.first_row + item / Q_RUNS, depth = item % Q_RUNS * Q_RUN;
    float values[Q_RUN] = {0};
    if (row < ROWS && depth < DEPTH) READ(q, Q_AT(own.head, row) + depth * Q_STRIDE, values);
    q_run stored;
    UNROLLED (e, Q_RUN) stored.at[e] = HALF ? (Q_TYPE)float_to_half(values[e]) : (Q_TYPE)values[e];
    *(q_run*)&SHARED.operands.q[item / Q_RUNS][depth] = stored;
  }
}

// What a warp has found for its rows so far. The lanes of a row each have a part of its sum.
typedef struct {
  tally tallies[2];
  square mixed[V_SQUARES];
} progress;

INLINE void add_stretch(progress* p, square scores[KEY_SQUARES], matrix values) {
  UNROLLED (i, ROW_HALVES) {
    float largest = p->tallies[i].largest, sum = 0;
    UNROLLED (s, KEY_SQUARES)
      UNROLLED (e, 4) largest = fmaxf(largest, scores[s].at[e / 2][2 * i + e % 2]);
    UNROLLED (k, 2) largest = fmaxf(largest, __shfl_xor_sync(ALL_LANES, largest, 1 << k));
    UNROLLED (s, KEY_SQUARES)
      UNROLLED (e, 4) {
        float* score = &scores[s].at[e / 2][2 * i + e % 2];
        sum += * score = weight_of(*score, largest);
      }
    const float fading = weight_of(p->tallies[i].largest, largest);
    p->tallies[i] = {largest, fmaf(p->tallies[i].sum, fading, sum)};
    UNROLLED (d, V_SQUARES)
      UNROLLED (e, 4) p->mixed[d].at[e / 2][2 * i + e % 2] *= fading;
  }
  factor weights[KEY_SQUARES];
  UNROLLED (s, KEY_SQUARES) weights[s] = left_factor(scores[s]);
  UNROLLED (d, V_SQUARES) {
    square rest = {};
    UNROLLED (s, KEY_SQUARES)
      add_product(&p->mixed[d], &rest, weights[s], load_right(values, d * SIDE, s * SIDE));
    add_rest(&p->mixed[d], rest);
  }
}

// Leaves the results of each layer in shared memory.
INLINE void walk(OPERANDS, const K_TYPE* k, const V_TYPE* v, share own, bool skips) {
  const uint32_t layer = LAYERS > 1 ? threadIdx.x / LAYER_THREADS : 0;
  const uint32_t warp_row = threadIdx.x % LAYER_THREADS / WARP * SIDE;
  const matrix queries = {(char*)SHARED.operands.q[warp_row], sizeof(Q_TYPE), Q_PITCH, true};
  const auto turn_from = [&](uint32_t turn) {
    while (skips && turn < TURNS && !SHARED.seen[turn]) turn++;
    return turn;
  };
  const auto has_work = [&](uint32_t turn) {
    return first_key(own, turn, layer) < own.keys && (!skips || SHARED.seen[turn] >> layer & 1);
  };
  const auto start_turn = [&](uint32_t turn, uint32_t stage) {
    if (has_work(turn)) {
      const uint32_t first = first_key(own, turn, layer);
      start_stretch(SHARED.operands.k[stage][layer], k + K_AT(own.head), K_LAYOUT, first, own.keys);
      start_stretch(SHARED.operands.v[stage][layer], v + V_AT(own.head), V_LAYOUT, first, own.keys);
    }
    group_copies();
  };

  uint32_t turn = turn_from(0);
  start_turn(turn, 0);
  load_queries(OPERAND_NAMES, own);
  factor kept[DEPTH_SQUARES];
  if (KEEPS_QUERIES) {
    __syncthreads();
    UNROLLED (d, DEPTH_SQUARES) kept[d] = load_left(queries, d * SIDE);
  }
  progress p = {{{-LARGEST_FLOAT, 0}, {-LARGEST_FLOAT, 0}}};
#pragma unroll 1
  for (uint32_t stage = 0; turn < TURNS; stage = (stage + 1) % STAGES) {
    const uint32_t first = first_key(own, turn, layer), lane_key = first + LANE % 4 * 2;
    const bool works = has_work(turn);
    mask_pair masks[2 * KEY_SQUARES][2];
    UNROLLED (j, 2 * KEY_SQUARES)
      UNROLLED (i, 2) {
        const uint32_t row = own.first_row + warp_row + 8 * i + LANE / 4;
        masks[j][i] = masks_at(OPERAND_NAMES, own.head, row, lane_key + 8 * j);
      }
    AWAIT_COPIES(0);
    __syncthreads();
    turn = TURNS > 1 ? turn_from(turn + 1) : 1;
    if (TURNS > 1) start_turn(turn, 1 - stage);
    if (!works) continue;

    const cache_layout k_layout = K_LAYOUT, v_layout = V_LAYOUT;
    const matrix keys = {(char*)SHARED.operands.k[stage][layer], sizeof *k, k_layout.pitch,
                         !k_layout.is_transposed};
    const matrix values = {(char*)SHARED.operands.v[stage][layer], sizeof *v, v_layout.pitch,
                           v_layout.is_transposed};
    square scores[KEY_SQUARES] = {}, rests[KEY_SQUARES] = {};
    UNROLLED (d, DEPTH_SQUARES) {
      const factor q = KEEPS_QUERIES ? kept[d] : load_left(queries, d * SIDE);
      UNROLLED (s, KEY_SQUARES)
        add_product(&scores[s], &rests[s], q, load_right(keys, s * SIDE, d * SIDE));
    }
    UNROLLED (s, KEY_SQUARES) add_rest(&scores[s], rests[s]);
    UNROLLED (j, 2 * KEY_SQUARES)
      UNROLLED (e, 4) {
        float* score = &scores[j / 2].at[j % 2][e];
        *score = MASKED(SCORE(*score), masks[j][e / 2].at[0][e % 2], masks[j][e / 2].at[1][e % 2]);
      }
    if (IS_RAGGED && first + STRETCH > own.keys) {
      UNROLLED (j, 2 * KEY_SQUARES)
        UNROLLED (e, 4)
          if (lane_key + 8 * j + e % 2 >= own.keys) scores[j / 2].at[j % 2][e] = -INFINITY;
    }
    add_stretch(&p, scores, values);
  }

  __syncthreads();
  UNROLLED (i, ROW_HALVES) {
    tally whole = p.tallies[i];
    UNROLLED (k, 2) whole.sum += __shfl_xor_sync(ALL_LANES, whole.sum, 1 << k);
    const uint32_t row = warp_row + 8 * i + LANE / 4;
    if (row >= LIVE_ROWS) continue;
    if (LANE % 4 == 0) SHARED.layers.tallies[layer][row] = whole;
    UNROLLED (j, 2 * V_SQUARES) {
      const float* pair = &p.mixed[j / 2].at[j % 2][2 * i];
      ((float2*)SHARED.layers.mixed[layer][row])[4 * j + LANE % 4] = make_float2(pair[0], pair[1]);
    }
  }
  __syncthreads();
}

// If a row turns out to see no key, its tile is computed again with nothing skipped.
INLINE void attend(OPERANDS, const K_TYPE* k, const V_TYPE* v, share own, block_parts* published,
                   uint32_t* arrivals) {
#pragma unroll 1
  for (uint32_t round = 0;; round++) {
    const bool skips = SKIPS && round == 0;
    walk(OPERAND_NAMES, k, v, own, skips);
#if CLUSTERED
    exchange(SHARED.layers, &SHARED.blocks, &SHARED.box, own.rank, round);
    if (!skips || !has_blind_row(SHARED.blocks, own))
      return finish(OPERAND_NAMES, SHARED.blocks, own);
    cluster_sync();
#elif SPLITS > 1  // The last block takes the place of each in turn.
    publish(SHARED.layers, published, own.rank);
    if (round == 0 && !arrives_last(arrivals, &SHARED.arrivals)) return;
    const bool is_done = skips ? !has_blind_row(*published, own) : !SKIPS || round == SPLITS;
    if (is_done) return finish(OPERAND_NAMES, *published, own);
    own.rank = round;
#else
    if (!skips || !has_blind_row(SHARED.layers, own))
      return finish(OPERAND_NAMES, SHARED.layers, own);
    __syncthreads();
#endif
  }
}

KERNEL(THREADS, RESIDENT_BLOCKS)
(const K_TYPE* k, const V_TYPE* v, const uint32_t* key_count, char* parts, uint32_t* arrivals,
 OPERANDS) {
  const uint32_t tiles = WHOLE(ROWS, TILE_ROWS), tile = blockIdx.x / SPLITS;
  // The last rows go first, since under a causal mask they take longest.
  share own = {tile / tiles, (tiles - 1 - tile % tiles) * TILE_ROWS, blockIdx.x % SPLITS, KEYS};
  for (uint32_t turn = threadIdx.x; SKIPS && turn < TURNS; turn += THREADS) SHARED.seen[turn] = 0;
#if CLUSTERED
  if (threadIdx.x == 0) mailbox_open(&SHARED.box);
  cluster_sync();
#else
  if (SKIPS) __syncthreads();
#endif

  await_inputs();
  if (HAS_KEY_COUNT) own.keys = *key_count;
  if (SKIPS) survey_masks(OPERAND_NAMES, own, SHARED.seen);
#ifdef PARTS  // The updates of the caches. The last warps begin, as they have the least to survey.
#pragma unroll 1
  for (uint32_t item = THREADS - 1 - threadIdx.x; item < PART_ITEMS; item += THREADS) {
    compute_item(OPERAND_NAMES, item);
  }
  __syncthreads();
#else
  if (SKIPS) __syncthreads();
#endif
  attend(OPERAND_NAMES, k, v, own, (block_parts*)(parts + tile * PARTS_BYTES), arrivals + tile);
}
