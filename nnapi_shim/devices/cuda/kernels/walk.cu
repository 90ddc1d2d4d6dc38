// All STEPS of an Rnn, or of an Lstm with neither norms nor projection, in one launch.
//
// The weights stay in registers: LANES threads hold those of one unit, and a cluster of BLOCKS
// blocks those of all UNITS. A cluster walks ROWS rows of the batch. Each of its blocks keeps their
// whole output state in shared memory, in two copies that take turns, and every unit writes its
// new output to all of the blocks. So a step waits once for the others, and never for global
// memory.
#include "gate_sums.cuh"
#if BLOCKS > 1
#include <ptx_mailbox.cuh>
#endif
#include "lstm_cell.cuh"

// A lane takes four adjoining values out of every 4 * LANES, which is one access to shared memory.
#define QUADS ((UNITS + 4 * LANES - 1) / (4 * LANES))
#define PADDED (4 * LANES * QUADS)

typedef struct __align__(4 * sizeof(weight_type)) {
  weight_type at[4];
} weight_quad;

typedef struct __align__(16) {
  sum_type at[4];
} state_quad;

typedef struct {
  sum_type states[2][ROWS][PADDED];  // Step s reads copy s % 2.
#if BLOCKS > 1
  mailbox boxes[2];  // One for each copy.
#endif
} shared_layout;

#if BLOCKS > 1

// Rounding up to whole warps may have left the last blocks without a unit.
#define BUSY_BLOCKS ((UNITS * LANES + THREADS - 1) / THREADS)

INLINE void begin_walk(shared_layout* shared) {
  if (threadIdx.x < 2) mailbox_open(&shared->boxes[threadIdx.x]);
  cluster_sync();
}

// Gives every block the outputs of a step. No warp gets two steps ahead of another, since it needs
// that one's outputs: so two copies are enough. The lanes that have the same output share the work.
INLINE void exchange(shared_layout* shared, uint32_t step, uint32_t unit, sum_type output) {
  const uint32_t lane = threadIdx.x % LANES;
  mailbox* box = &shared->boxes[(step + 1) % 2];
  uint32_t word;
  memcpy(&word, &output, sizeof word);
  __syncwarp();
  UNROLL for (uint32_t first = 0; first < BUSY_BLOCKS; first += LANES / ROWS) {
    const uint32_t block = first + lane / ROWS;
    if (block >= BUSY_BLOCKS || unit >= UNITS) continue;
    mailbox_send(box, block, &shared->states[(step + 1) % 2][lane % ROWS][unit], word);
  }
  if (threadIdx.x == 0) mailbox_expect(box, ROWS * UNITS * sizeof word);
  mailbox_await(box, step / 2);
}

#else

INLINE void begin_walk(shared_layout*) { __syncthreads(); }

INLINE void exchange(shared_layout* shared, uint32_t step, uint32_t unit, sum_type output) {
  const uint32_t lane = threadIdx.x % LANES;
  if (lane < ROWS && unit < UNITS) shared->states[(step + 1) % 2][lane][unit] = output;
  __syncthreads();
}

#endif

// Past the end of a row they are zero.
INLINE void load_weights(number* held, const weight_type* row, uint32_t first) {
  if (UNITS % 4 == 0 && first < UNITS) {
    const weight_quad quad = *(const weight_quad*)(row + first);
    UNROLL for (int e = 0; e < 4; e++) held[e] = weight_number(quad.at[e]);
  } else {
    UNROLL for (int e = 0; e < 4; e++) {
      held[e] = first + e < UNITS ? weight_number(row[first + e]) : 0;
    }
  }
}

// Where a row's step lies among the rows of a sequence.
INLINE uint32_t instant(uint32_t row, uint32_t step) {
  const uint32_t time = REVERSE ? STEPS - 1 - step : step;
  return TIME_MAJOR ? time * BATCH + row : row * STEPS + time;
}

KERNEL(THREADS, 1)(const sum_type* sums, const weight_type* weights, const row_type* state,
                   row_type* outputs, row_type* next_state CELL_PARAMETERS) {
  shared_layout* const shared = (shared_layout*)shared_memory();
  const uint32_t lane = threadIdx.x % LANES, first_row = blockIdx.x / BLOCKS * ROWS;
  // Threads past the last unit or row repeat the first, and store nothing.
  const uint32_t place = (blockIdx.x % BLOCKS * THREADS + threadIdx.x) / LANES;
  const bool is_real = place < UNITS && first_row + lane % ROWS < BATCH;
  const uint32_t unit = place < UNITS ? place : 0, row = is_real ? first_row + lane % ROWS : 0;

  if (!CONSTANT_WEIGHTS) await_inputs();
  number held[GATES][QUADS][4];
  UNROLL for (int g = 0; g < GATES; g++) {
    UNROLL for (int q = 0; q < QUADS; q++) {
      load_weights(held[g][q], weights + (g * UNITS + unit) * UNITS, 4 * (q * LANES + lane));
    }
  }
  if (CONSTANT_WEIGHTS) await_inputs();

  for (uint32_t i = threadIdx.x; i < 2 * ROWS * PADDED; i += THREADS) {
    const uint32_t r = i / PADDED, k = i % PADDED;
    const bool is_given = r < ROWS && first_row + r < BATCH && k < UNITS;
    shared->states[r / ROWS][r % ROWS][k] = is_given ? state[(first_row + r) * UNITS + k] : 0;
  }
#if IS_LSTM
  cell_type cell = cells[row * UNITS + unit], peeps[GATES];
  load_peepholes(peeps, peepholes, unit);
#endif
  sum_type coming[GATES];  // The input's share of the next step, fetched a step ahead.
  UNROLL for (int g = 0; g < GATES; g++) {
    coming[g] = sums[(instant(row, 0) * GATES + g) * UNITS + unit];
  }
  begin_walk(shared);
  if (place - threadIdx.x % WARP / LANES >= UNITS) return;  // The whole warp has no unit.

  for (uint32_t step = 0; step < STEPS; step++) {
    const bool is_last = step + 1 == STEPS;
    sum_type gates[GATES];
    UNROLL for (int g = 0; g < GATES; g++) {
      gates[g] = coming[g];
      if (!is_last) coming[g] = sums[(instant(row, step + 1) * GATES + g) * UNITS + unit];
    }

    number parts[ROWS][GATES] = {};
    float own_scale = 0.0f;
    UNROLL for (int r = 0; r < ROWS; r++) {
      const state_quad* previous = (const state_quad*)shared->states[step % 2][r];
      float low = 0.0f, high = 0.0f;
      UNROLL for (int k = 0; ARITHMETIC == DYNAMIC_RANGE && k < 4 * QUADS; k++) {
        low = fminf(low, previous[k / 4 * LANES + lane].at[k % 4]);
        high = fmaxf(high, previous[k / 4 * LANES + lane].at[k % 4]);
      }
      const row_quantization grid = quantization_of(low, high);
      if (r == lane % ROWS) own_scale = grid.scale;
      UNROLL for (int q = 0; q < QUADS; q++) {
        const state_quad quad = previous[q * LANES + lane];
        UNROLL for (int e = 0; e < 4; e++) {
          const number x = row_number(quad.at[e], grid);
          UNROLL for (int g = 0; g < GATES; g++) {
            parts[r][g] = multiply_add(x, held[g][q][e], parts[r][g]);
          }
        }
      }
    }
    add_up_lanes(parts);
    UNROLL for (int g = 0; g < GATES; g++) {
      gates[g] = gate_sum(parts[0][g], own_scale, g, 0, gates[g]);
    }

#if IS_LSTM
    const row_type output = advance(gates, &cell, peeps, tables);
#else
    const row_type output = activate(gates[0], ACTIVATION);
#endif

    if (!is_last) exchange(shared, step, place, output);
    if (!is_real || lane >= ROWS) continue;
    outputs[instant(row, step) * UNITS + unit] = output;
    if (is_last) next_state[row * UNITS + unit] = output;
#if IS_LSTM
    if (is_last) next_cells[row * UNITS + unit] = cell;
#endif
  }
}
