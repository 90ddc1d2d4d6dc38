// Makes results of a block's sums, and writes them in runs of Y_RUN columns.
//
// With DIRECT they leave from the registers that hold them, and otherwise by way of shared memory.
// Warps or blocks that shared out the depth add their sums in a fixed order.
#pragma once

#include "gemm_sums.cuh"

typedef VECTOR(sum_type, Y_RUN) sum_run;
typedef VECTOR(float, Y_RUN) scale_run;

// What makes results of a run's sums. `fetch_finishes` asks for them long before they are needed.
typedef struct {
  sum_run bias;
  scale_run scale;
} run_finish;

// Gives false for a result that a transposed convolution crops.
INLINE bool find_result(uint32_t* index, uint32_t matrix, uint32_t row, uint32_t column) {
#ifdef SPREAD_HEIGHT  // Each row holds a small block of pixels.
  const pixel at = pixel_of(row);
  const uint32_t phase = column / OUTPUTS;
  const uint32_t y = at.y * Y_PHASES + phase / X_PHASES - Y_CROPPED;
  const uint32_t x = at.x * X_PHASES + phase % X_PHASES - X_CROPPED;
  *index = ((at.image * SPREAD_HEIGHT + y) * SPREAD_WIDTH + x) * OUTPUTS + column % OUTPUTS;
  return y < SPREAD_HEIGHT && x < SPREAD_WIDTH;
#else
  *index = matrix * Y_MATRIX_STRIDE + row * OUTPUTS + column;
  return true;
#endif
}

INLINE void write_run(const sum_run* run, const run_finish* f, uint32_t matrix, uint32_t row,
                      uint32_t column, OPERANDS) {
  y_type results[Y_RUN];
  UNROLLED (e, Y_RUN) results[e] = finish(run->at[e], f->bias.at[e], f->scale.at[e]);
  uint32_t index;
  if (find_result(&index, matrix, row, column)) WRITE(y, index, results);
}

#if DIRECT

// A thread has too many columns to keep these in registers. They lie at the end of shared memory.
typedef struct {
  sum_run biases[TILE_COLUMNS / Y_RUN];
  scale_run scales[TILE_COLUMNS / Y_RUN];
} tile_finishes;
typedef tile_finishes* finishes;

INLINE finishes fetch_finishes(const position* at, const sum_type* biases, const float* scales) {
  tile_finishes* all = (tile_finishes*)(shared_memory() + SHARED_BYTES) - 1;
  UNROLLED (turn, (TILE_COLUMNS + THREADS - 1) / THREADS) {
    const uint32_t within = turn * THREADS + threadIdx.x, column = at->first_column + within;
    if (within >= TILE_COLUMNS || column >= COLUMNS) break;
    const uint32_t channel = at->matrix * COLUMNS + column;
    start_copy((sum_type*)all->biases + within, biases + channel, 4, true, false);
    if (REQUANTIZED) start_copy((float*)all->scales + within, scales + channel, 4, true, false);
  }
  return all;
}

// A thread's runs are numbered along a row, and then down.
#define RUNS_ACROSS (WARP_COLUMNS / 4 / Y_RUN)
#define RUNS (2 * DOWN * RUNS_ACROSS)

INLINE sum_run own_run(const warp_sums* sums, int number) {
  const int r = number / RUNS_ACROSS, first = number % RUNS_ACROSS * Y_RUN;
  sum_run run;
  UNROLLED (e, Y_RUN) run.at[e] = total(sums, r / 2, (first + e) / 2, r % 2 * 2 + e % 2);
  return run;
}

INLINE void write_own_run(const sum_run* run, finishes all, const position* at, uint32_t number,
                          OPERANDS) {
  const uint32_t lane = threadIdx.x % WARP;
  const uint32_t line = at->warp_row + number / RUNS_ACROSS * 8 + lane / 4;
  const uint32_t within = at->warp_column + (number % RUNS_ACROSS * 4 + lane % 4) * Y_RUN;
  if (ROWS % TILE_ROWS && line >= ROWS - at->first_row) return;
  if (COLUMNS % TILE_COLUMNS && within >= COLUMNS - at->first_column) return;
  run_finish f = {all->biases[within / Y_RUN]};
  if (REQUANTIZED) f.scale = all->scales[within / Y_RUN];
  write_run(run, &f, at->matrix, at->first_row + line, at->first_column + within, OPERAND_NAMES);
}

#endif

#if BLOCKS_DEEP > 1

#include <ptx_mailbox.cuh>

// The blocks of the cluster take turns to finish a warp's runs, and are sent the others' sums.
INLINE void write_sums(const warp_sums* sums, finishes all, const position* at, OPERANDS) {
  typedef VECTOR(sum_type, 4) quad;
  typedef quad run_parts[BLOCKS_DEEP][Y_RUN / 4][THREADS];
  run_parts* received = (run_parts*)shared_memory();
  const uint32_t warp = threadIdx.x / WARP;
  const uint32_t first = (at->rank + warp * (BLOCKS_DEEP - 1)) % BLOCKS_DEEP;
  const uint32_t count = (RUNS + BLOCKS_DEEP - 1 - first) / BLOCKS_DEEP;
  mailbox* box = (mailbox*)all - 1 - warp;
  if (threadIdx.x % WARP == 0) mailbox_open(box);
  __syncwarp();
  cluster_sync_shared();  // No block needs its tiles any more.
  if (threadIdx.x % WARP == 0)
    mailbox_expect(box, count * (BLOCKS_DEEP - 1) * WARP * sizeof(sum_run));

  UNROLLED (number, RUNS) {
    const sum_run run = own_run(sums, number);
    const uint32_t owner = (warp + number) % BLOCKS_DEEP;
    UNROLLED (q, Y_RUN / 4) {
      quad* place = &received[number / BLOCKS_DEEP][at->rank][q][threadIdx.x];
      const quad part = {{run.at[4 * q], run.at[4 * q + 1], run.at[4 * q + 2], run.at[4 * q + 3]}};
      float bits[4];
      memcpy(bits, part.at, sizeof bits);
      if (owner == at->rank) *place = part;
      if (owner != at->rank) mailbox_send_floats(box, owner, place, bits);
    }
  }
  mailbox_await(box, 0);

#pragma unroll 2
  for (uint32_t turn = 0; turn < count; turn++) {
    sum_run run;
    UNROLLED (rank, BLOCKS_DEEP)
      UNROLLED (q, Y_RUN / 4) {
        const quad part = received[turn][rank][q][threadIdx.x];
        sum_type* sum = run.at + 4 * q;
        UNROLLED (e, 4) sum[e] = rank ? add_product(sum[e], part.at[e], 1) : part.at[e];
      }
    write_own_run(&run, all, at, first + turn * BLOCKS_DEEP, OPERAND_NAMES);
  }
}

#elif DIRECT

INLINE void write_sums(const warp_sums* sums, finishes all, const position* at, OPERANDS) {
  UNROLLED (number, RUNS) {
    const sum_run run = own_run(sums, number);
    write_own_run(&run, all, at, number, OPERAND_NAMES);
  }
}

#else

#define RUNS_ACROSS (TILE_COLUMNS / Y_RUN)
#define LINES_AT_ONCE (THREADS / RUNS_ACROSS)
#define SUMS_PITCH (TILE_COLUMNS + 8)  // The margin spreads a warp's stores over the banks.

typedef run_finish finishes;  // A thread takes the same run of several lines.

INLINE finishes fetch_finishes(const position* at, const sum_type* biases, const float* scales) {
  const uint32_t column = at->first_column + threadIdx.x % RUNS_ACROSS * Y_RUN;
  const uint32_t channel = at->matrix * COLUMNS + min(column, (uint32_t)COLUMNS - Y_RUN);
  run_finish own = {*(const sum_run*)(biases + channel)};
  if (REQUANTIZED) own.scale = *(const scale_run*)(scales + channel);
  return own;
}

INLINE void write_sums(const warp_sums* sums, finishes own, const position* at, OPERANDS) {
  typedef VECTOR(sum_type, 2) sum_pair;
  sum_type(*layers)[TILE_ROWS][SUMS_PITCH] = (sum_type(*)[TILE_ROWS][SUMS_PITCH])shared_memory();
  const uint32_t lane = threadIdx.x % WARP;
  __syncthreads();
  UNROLLED (i, DOWN)
    UNROLLED (j, ACROSS)
      UNROLLED (r, 2) {
        const sum_pair pair = {{total(sums, i, j, 2 * r), total(sums, i, j, 2 * r + 1)}};
        sum_type* line = layers[at->layer][at->warp_row + 16 * i + 8 * r + lane / 4];
        *(sum_pair*)(line + at->warp_column + 8 * j + lane % 4 * 2) = pair;
      }
  __syncthreads();

  const uint32_t within = threadIdx.x % RUNS_ACROSS * Y_RUN, column = at->first_column + within;
  if (column >= COLUMNS || threadIdx.x >= LINES_AT_ONCE * RUNS_ACROSS) return;
  const uint32_t lines = min((uint32_t)ROWS - at->first_row, (uint32_t)TILE_ROWS);
#pragma unroll 1
  for (uint32_t line = threadIdx.x / RUNS_ACROSS; line < lines; line += LINES_AT_ONCE) {
    sum_run run = *(const sum_run*)&layers[0][line][within];
    UNROLLED (other, WARPS_DEEP - 1) {
      const sum_run more = *(const sum_run*)&layers[other + 1][line][within];
      UNROLLED (e, Y_RUN) run.at[e] = add_product(run.at[e], more.at[e], 1);
    }
    write_run(&run, &own, at->matrix, at->first_row + line, column, OPERAND_NAMES);
  }
}

#endif
