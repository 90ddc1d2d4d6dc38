// Dense layers: ROWS rows of floats, times up to three matrices of weights in their stored format,
// whose results lie side by side.
//
// A block computes a tile of one matrix's results. Its rows go through shared memory, and each
// weight straight into the registers of the one lane that needs it. WARPS_DEEP warps take the steps
// of the depth in turn, and their sums meet in shared memory, in a fixed order.
#include "access.cuh"

#define STEP (4 * RUN)
#define SLABS ((DEPTH + SLAB - 1) / SLAB)
#define STEPS ((SLAB / STEP + WARPS_DEEP - 1) / WARPS_DEEP)  // Of one warp in a slab.
#define WARPS_ACROSS (TILE_COLUMNS / WARP_COLUMNS)
#define SUMS_PITCH (TILE_COLUMNS + 4)  // The margin spreads a warp's stores over the banks.
#define RUNS_ACROSS (TILE_COLUMNS / Y_RUN)
#define TILES(columns) ((columns + TILE_COLUMNS - 1) / TILE_COLUMNS)

#include "dense_sums.cuh"

typedef VECTOR(float, Y_RUN) sum_run;
typedef float sum_lines[LINES][SUMS_PITCH];

// Where a warp's step s lies in a slab.
INLINE uint32_t own_step(int s) { return s * WARPS_DEEP + threadIdx.x / WARP / WARPS_ACROSS; }

INLINE uint32_t own_column(int c) {
  return threadIdx.x / WARP % WARPS_ACROSS * WARP_COLUMNS + 8 * c + threadIdx.x % WARP / 4;
}

// Past the depth's end the rows are zeros, and any finite weight will do.
INLINE void load_step(weight_run runs[OWN_COLUMNS], const matrix* m, uint32_t first_column,
                      uint32_t slab, int s) {
  const uint32_t k = slab * SLAB + own_step(s) * STEP + threadIdx.x % 4 * RUN;
  UNROLLED (c, OWN_COLUMNS) {
    runs[c] = {};
    if (k < DEPTH) runs[c] = load_run(m, min(first_column + own_column(c), m->columns - 1), k);
  }
}

INLINE sum_run total_of(uint32_t line, uint32_t column) {
  const sum_lines* layers = (const sum_lines*)shared_memory();
  sum_run total = *(const sum_run*)&layers[0][line][column];
  UNROLLED (other, WARPS_DEEP - 1) {
    const sum_run more = *(const sum_run*)&layers[other + 1][line][column];
    UNROLLED (e, Y_RUN) total.at[e] += more.at[e];
  }
  return total;
}

#define MATRIX(i) const run_words *weights##i, const void *scales##i, const float *biases##i

KERNEL(THREADS)
(MATRIX(0), MATRIX(1), MATRIX(2), const float4* gains, const float4* shifts,
 const float4* stored_gains, const float4* stored_shifts, OPERANDS) {
  // Blocks that share weights are neighbours, so that those come from memory once.
  const uint32_t down = (ROWS + TILE_ROWS - 1) / TILE_ROWS;
  const uint32_t first_row = blockIdx.x % down * TILE_ROWS;
  uint32_t tile = blockIdx.x / down, start = 0;
  matrix m = {weights0, scales0, biases0, COLUMNS_0};
  if (COLUMNS_1 && tile >= TILES(COLUMNS_0)) {
    m = {weights1, scales1, biases1, COLUMNS_1};
    tile -= TILES(COLUMNS_0), start += COLUMNS_0;
    if (COLUMNS_2 && tile >= TILES(COLUMNS_1)) {
      m = {weights2, scales2, biases2, COLUMNS_2};
      tile -= TILES(COLUMNS_1), start += COLUMNS_1;
    }
  }
  const uint32_t first_column = tile * TILE_COLUMNS;

  // All constants arrive while the kernel before this one still runs.
  weight_run runs[STEPS][OWN_COLUMNS];
  UNROLLED (s, STEPS) load_step(runs[s], &m, first_column, 0, s);
  float scales[OWN_COLUMNS];
  UNROLLED (c, OWN_COLUMNS)
    scales[c] = column_scale(&m, min(first_column + own_column(c), m.columns - 1));
  const uint32_t within = threadIdx.x % RUNS_ACROSS * Y_RUN, column = first_column + within;
  sum_run bias = {};
  if (m.biases && column < m.columns) bias = *(const sum_run*)(m.biases + column);
#if NORMED
  const bool is_for_norm = STORES_NORM && first_column >= m.columns;
  norm_share own_gains, own_shifts;
  if (HAS_GAINS || is_for_norm) load_norm(&own_gains, is_for_norm ? stored_gains : gains);
  if (HAS_SHIFTS || is_for_norm) load_norm(&own_shifts, is_for_norm ? stored_shifts : shifts);
#endif
  await_inputs();

  const uint32_t row = min(first_row + threadIdx.x / MEMBERS, (uint32_t)ROWS - 1);
  row_share x;
  load_share(&x, row, 0, OPERAND_NAMES);
#if NORMED
  if (HAS_GAINS || is_for_norm) store_norm(&own_gains, false);
  if (HAS_SHIFTS || is_for_norm) store_norm(&own_shifts, true);
  standardize(&x);
#if STORES_NORM
  if (is_for_norm) {
    gain_and_shift(&x, true, true);
    UNROLLED (p, PIECES) {
      if (has_piece(p, 0) && first_row + threadIdx.x / MEMBERS < ROWS)
        WRITE(norm, row * DEPTH + piece_start(p), x.at[p]);
    }
    return;
  }
#endif
  gain_and_shift(&x, HAS_GAINS, HAS_SHIFTS);
#endif
  lane_sums totals = {};
#pragma unroll 1
  for (uint32_t slab = 0; slab < SLABS; slab++) {
    store_share(&x);
    __syncthreads();
    if (slab + 1 < SLABS) load_share(&x, row, slab + 1, OPERAND_NAMES);
    // A slab of scaled rows is summed apart, and added outside the tensor cores, which truncate.
    lane_sums sums = {};
    UNROLLED (s, STEPS) {
      if (SLAB / STEP % WARPS_DEEP == 0 || own_step(s) < SLAB / STEP)
        add_step(SCALED ? &sums : &totals, runs[s], own_step(s));
      if (SLABS > 1) load_step(runs[s], &m, first_column, slab + 1, s);
    }
    EACH_SUM(c, l) {
      float* total = &totals.at[c][l];
      if (SCALED) *total = fmaf(sums.at[c][l] * scales[c], line_scale(l), *total);
    }
    __syncthreads();
  }

  sum_lines* layer = (sum_lines*)shared_memory() + own_step(0);
  EACH_SUM(c, l) {
    float sum = SCALED ? totals.at[c][l] : totals.at[c][l] * scales[c];
    if (join_lanes(&sum, l)) (*layer)[own_line(l)][own_column(c)] = sum;
  }
  __syncthreads();

  if (column >= m.columns) return;
  const uint32_t lines = min((uint32_t)ROWS - first_row, (uint32_t)TILE_ROWS);
#pragma unroll 2
  for (uint32_t line = threadIdx.x / RUNS_ACROSS; line < lines; line += THREADS / RUNS_ACROSS) {
    sum_run total = total_of(line, within);
    if (PARTS > 1) {
      const sum_run rest = total_of(TILE_ROWS + line, within);
      // Infinity's rest is NaN.
      UNROLLED (e, Y_RUN) total.at[e] += fabsf(total.at[e]) < INFINITY ? rest.at[e] : 0.0f;
    }
    float results[Y_RUN];
    UNROLLED (e, Y_RUN) {
      const float sum = total.at[e] + bias.at[e];
      results[e] = CLAMPED ? clamp_float(sum, LOW, HIGH) : sum;
    }
    WRITE(y, (first_row + line) * (COLUMNS_0 + COLUMNS_1 + COLUMNS_2) + start + column, results);
  }
}
