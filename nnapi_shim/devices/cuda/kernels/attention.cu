// Attention, by an online softmax. The ROWS of a head are all the queries that share its keys.
//
// A block takes TILE_ROWS of them, sixteen to a warp. The keys are dealt out in stretches: among
// the SPLITS blocks of a cluster, and in each among LAYERS of warps, which take one in each of
// their TURNS. What each layer and block finds is merged in a fixed order.
#include "access.cuh"
#include "attention_squares.cuh"

#define WHOLE(count, unit) (((count) + (unit) - 1) / (unit))
#define TURNS WHOLE(KEYS, SPLITS* LAYERS* STRETCH)
#define LAYER_THREADS (THREADS / LAYERS)
#define STAGES (TURNS > 1 ? 2 : 1)
#define LIVE_ROWS (ROWS < TILE_ROWS ? ROWS : TILE_ROWS)
#define DEPTH_SQUARES WHOLE(DEPTH, SIDE)
#define V_SQUARES WHOLE(V_DEPTH, SIDE)
#define KEY_SQUARES (STRETCH / SIDE)
#define RUNS WHOLE(V_DEPTH, 4)  // Of a row of results.

// A block's share of the work.
typedef struct {
  uint32_t head, first_row, rank;
} share;

INLINE uint32_t first_key(share own, uint32_t turn, uint32_t layer) {
  return ((turn * LAYERS + layer) * SPLITS + own.rank) * STRETCH;
}

#include "attention_masks.cuh"

// A softmax over some of the keys: the largest score, and the sum of the weights relative to it.
typedef struct __align__(8) {
  float largest, sum;
} tally;

typedef VECTOR(float, 4) run;

typedef struct {
  union {
    struct {
      Q_TYPE q[TILE_ROWS][Q_PITCH];
      K_TYPE k[STAGES][LAYERS][K_ELEMENTS];
      V_TYPE v[STAGES][LAYERS][V_ELEMENTS];
    } operands;
    struct {
      run mixed[LAYERS][LIVE_ROWS][V_SQUARES * 4 + 2];  // The margin spreads stores over the banks.
      tally tallies[LAYERS][LIVE_ROWS];
    } layers;
  };
#if SPLITS > 1
  struct {  // Each block of the cluster finishes the rows whose number leaves its rank by SPLITS.
    run mixed[SPLITS][WHOLE(LIVE_ROWS, SPLITS)][RUNS];
    tally tallies[SPLITS][LIVE_ROWS];
  } blocks;
#endif
  uint32_t seen[SKIPS ? TURNS : 1];
} storage;

static_assert(sizeof(storage) <= SHARED_BYTES);
#define SHARED (*(storage*)shared_memory())

INLINE void sync_splits(void) {
#if SPLITS > 1
  cluster_sync();
#else
  __syncthreads();
#endif
}

INLINE float weight_of(float score, float largest) { return quick_exp2((score - largest) * RATE); }

// Operands

// Keys or values. A line holds a key's elements or, if transposed, one element of each key.
typedef struct {
  uint32_t element_bytes, depth, run, stride, pitch;
  bool is_transposed;
} cache_layout;

// A stretch lies in shared memory as it did, and is filled up to whole squares with zeros.
INLINE void start_stretch(void* target, const void* source, cache_layout of, uint32_t first) {
  const uint32_t padded = WHOLE(of.depth, SIDE) * SIDE, size = of.run * of.element_bytes;
  const uint32_t lines = of.is_transposed ? padded : STRETCH;
  const uint32_t runs = padded * STRETCH / lines / of.run, thread = threadIdx.x % LAYER_THREADS;
#pragma unroll 4
  for (uint32_t item = 0; item < lines * runs; item += LAYER_THREADS) {
    const bool is_regular = LAYER_THREADS % runs == 0;  // The thread stays in its column.
    const uint32_t line = is_regular ? thread / runs + item / runs : (thread + item) / runs;
    const uint32_t place = (is_regular ? thread : thread + item) % runs * of.run;
    if (lines * runs % LAYER_THREADS && line >= lines) break;
    const uint32_t key = first + (of.is_transposed ? place : line);
    const uint32_t depth = of.is_transposed ? line : place;
    const bool present =
        (KEYS % STRETCH == 0 || key < KEYS) && (padded == of.depth || depth < of.depth);
    const uint32_t index = of.is_transposed ? depth * of.stride + key : key * of.stride + depth;
    const char* from = (const char*)source + (present ? index : 0) * of.element_bytes;
    char* to = (char*)target + (line * of.pitch + place) * of.element_bytes;
    if (size == 2) *(half_bits*)to = present ? *(const half_bits*)from : 0;
    if (size > 2) start_copy(to, from, size, present, true);
  }
}

INLINE void load_queries(OPERANDS, share own) {
  enum { Q_RUNS = DEPTH_SQUARES * SIDE / Q_RUN, ITEMS = TILE_ROWS * Q_RUNS };
  typedef VECTOR(Q_TYPE, Q_RUN) q_run;
#pragma unroll 4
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

// The walk through the keys

// What a warp has found for its rows so far. The lanes of a row each have a part of its sum.
typedef struct {
  tally tallies[2];
  square mixed[V_SQUARES];
} progress;

INLINE void add_stretch(progress* p, square scores[KEY_SQUARES], matrix values) {
  UNROLLED (i, 2) {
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
  UNROLLED (s, KEY_SQUARES) {
    const factor weights = factor_of(scores[s]);
    UNROLLED (d, V_SQUARES)
      add_product(&p->mixed[d], weights, load_factor(values, d * SIDE, s * SIDE));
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
    return first_key(own, turn, layer) < KEYS && (!skips || SHARED.seen[turn] >> layer & 1);
  };
  const auto start_turn = [&](uint32_t turn, uint32_t stage) {
    if (has_work(turn)) {
      const uint32_t first = first_key(own, turn, layer);
      start_stretch(SHARED.operands.k[stage][layer], k + K_AT(own.head), K_LAYOUT, first);
      start_stretch(SHARED.operands.v[stage][layer], v + V_AT(own.head), V_LAYOUT, first);
    }
    group_copies();
  };

  uint32_t turn = turn_from(0);
  start_turn(turn, 0);
  load_queries(OPERAND_NAMES, own);
  factor kept[DEPTH_SQUARES];
  if (KEEPS_QUERIES) {
    __syncthreads();
    UNROLLED (d, DEPTH_SQUARES) kept[d] = load_factor(queries, 0, d * SIDE);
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
    square scores[KEY_SQUARES] = {};
    UNROLLED (d, DEPTH_SQUARES) {
      const factor q = KEEPS_QUERIES ? kept[d] : load_factor(queries, 0, d * SIDE);
      UNROLLED (s, KEY_SQUARES) add_product(&scores[s], q, load_factor(keys, s * SIDE, d * SIDE));
    }
    UNROLLED (j, 2 * KEY_SQUARES)
      UNROLLED (e, 4) {
        float* score = &scores[j / 2].at[j % 2][e];
        *score = MASKED(SCORE(*score), masks[j][e / 2].at[0][e % 2], masks[j][e / 2].at[1][e % 2]);
      }
    if (KEYS % STRETCH && first + STRETCH > KEYS) {
      UNROLLED (j, 2 * KEY_SQUARES)
        UNROLLED (e, 4)
          if (lane_key + 8 * j + e % 2 >= KEYS) scores[j / 2].at[j % 2][e] = -INFINITY;
    }
    add_stretch(&p, scores, values);
  }

  __syncthreads();
  UNROLLED (i, 2) {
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

// Merging. `from` is the layers or the blocks in shared memory.

#define COUNT_OF(from) (sizeof from.tallies / sizeof from.tallies[0])

template <class Parts>
INLINE float largest_of(const Parts& from, uint32_t row) {
  float largest = from.tallies[0][row].largest;
  UNROLLED (part, COUNT_OF(from)) largest = fmaxf(largest, from.tallies[part][row].largest);
  return largest;
}

// One run of a row, whose values lie in `line`.
template <class Parts>
INLINE tally merge(const Parts& from, uint32_t row, uint32_t line, uint32_t place, run* mixed) {
  tally whole = {largest_of(from, row), 0};
  *mixed = {};
  UNROLLED (part, COUNT_OF(from)) {
    const tally each = from.tallies[part][row];
    const run values = from.mixed[part][line][place];
    const float fading = COUNT_OF(from) > 1 ? weight_of(each.largest, whole.largest) : 1;
    whole.sum = fmaf(each.sum, fading, whole.sum);
    UNROLLED (e, 4) mixed->at[e] = fmaf(values.at[e], fading, mixed->at[e]);
  }
  return whole;
}

#if SPLITS > 1
#define LAST_PARTS SHARED.blocks

INLINE void send_to_cluster(share own) {
  for (uint32_t item = threadIdx.x; item < LIVE_ROWS * RUNS; item += THREADS) {
    const uint32_t row = item / RUNS, place = item % RUNS;
    run mixed;
    const tally whole = merge(SHARED.layers, row, row, place, &mixed);
    *(run*)cluster_peer(&SHARED.blocks.mixed[own.rank][row / SPLITS][place], row % SPLITS) = mixed;
    for (uint32_t rank = place; rank < SPLITS; rank += RUNS) {
      *(tally*)cluster_peer(&SHARED.blocks.tallies[own.rank][row], rank) = whole;
    }
  }
  cluster_sync();
}
#else
#define LAST_PARTS SHARED.layers
INLINE void send_to_cluster(share own) {}
#endif

// Whether the scores of any row are so low that its hidden keys count. The whole cluster agrees.
INLINE bool has_blind_row(share own) {
  bool is_blind = false;
  for (uint32_t row = LANE; row < LIVE_ROWS && own.first_row + row < ROWS; row += WARP) {
    is_blind |= largest_of(LAST_PARTS, row) <= BLIND_LEVEL;
  }
  return __ballot_sync(ALL_LANES, is_blind);
}

INLINE void write_results(OPERANDS, share own) {
  for (uint32_t item = threadIdx.x; item < WHOLE(LIVE_ROWS, SPLITS) * RUNS; item += THREADS) {
    const uint32_t line = item / RUNS, row = line * SPLITS + own.rank, place = item % RUNS;
    if (row >= LIVE_ROWS || own.first_row + row >= ROWS) return;
    run mixed;
    const float share = 1.0f / merge(LAST_PARTS, row, line, place, &mixed).sum;
    UNROLLED (e, 4) mixed.at[e] *= share;
    UNROLLED (part, 4 / Y_RUN) {
      const uint32_t depth = 4 * place + part * Y_RUN;
      const uint32_t index = Y_AT(own.head, own.first_row + row) + depth * Y_STRIDE;
      if (V_DEPTH % 4 == 0 || depth < V_DEPTH) WRITE(y, index, &mixed.at[part * Y_RUN]);
    }
  }
}

KERNEL(THREADS)(const K_TYPE* k, const V_TYPE* v, OPERANDS) {
  const uint32_t tiles = WHOLE(ROWS, TILE_ROWS), tile = blockIdx.x / SPLITS;
  // The last rows go first, since under a causal mask they take longest.
  const share own = {tile / tiles, (tiles - 1 - tile % tiles) * TILE_ROWS, blockIdx.x % SPLITS};
  for (uint32_t turn = threadIdx.x; SKIPS && turn < TURNS; turn += THREADS) SHARED.seen[turn] = 0;
  if (SKIPS || SPLITS > 1) sync_splits();  // A block must have begun before it is sent anything.
  await_inputs();
  if (SKIPS) {
    survey_masks(OPERAND_NAMES, own, SHARED.seen);
    __syncthreads();
  }
#pragma unroll 1
  for (bool skips = SKIPS;; skips = false) {
    walk(OPERAND_NAMES, k, v, own, skips);
    send_to_cluster(own);
    if (!skips || !has_blind_row(own)) break;
    sync_splits();
  }
  write_results(OPERAND_NAMES, own);
}
