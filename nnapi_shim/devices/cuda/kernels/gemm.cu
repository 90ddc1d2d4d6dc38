// Matrix products, ROWS x DEPTH by DEPTH x COLUMNS, whose rows may be the windows of an image.
//
// A block computes one tile of one matrix. Its warps divide the tile, and WARPS_DEEP of them share
// out the depth. Their sums meet in shared memory, in a fixed order, and leave as runs of Y_RUN.
#include "filter.cuh"

#define TILES ((DEPTH + TILE_DEPTH - 1) / TILE_DEPTH)
#define TILE_BYTES (TILE_DEPTH * (int)sizeof(ELEMENT_TYPE))
#define SUMS_PITCH (TILE_COLUMNS + 8)  // The margin spreads a warp's stores over the banks.
#define STAGE_BYTES ((TILE_ROWS + TILE_COLUMNS) * TILE_BYTES)
// The tiles that are asked for before the first is used.
#define AHEAD (STAGES == TILES ? TILES : STAGES - 1)

#define WARPS_DOWN (TILE_ROWS / WARP_ROWS)
#define WARPS_ACROSS (TILE_COLUMNS / WARP_COLUMNS)
#define STEPS (TILE_BYTES / 32 / WARPS_DEEP)
#define RUNS_ACROSS (TILE_COLUMNS / Y_RUN)

// Where a byte of a tile's line lies. Units of 16 bytes are permuted, so that those at the same
// depth in eight lines fall in different banks. Lines that are eight apart are permuted alike.
INLINE uint32_t place(uint32_t line, uint32_t byte) {
  const uint32_t span = TILE_BYTES < 128 ? TILE_BYTES : 128;
  return line * TILE_BYTES + (byte ^ line % 8 * span / 128 * 16);
}

#include "gemm_sums.cuh"
#include "gemm_tiles.cuh"

typedef VECTOR(sum_type, 2) sum_pair;
typedef VECTOR(sum_type, Y_RUN) sum_run;

INLINE char* a_tile(uint32_t number) { return shared_memory() + number % STAGES * STAGE_BYTES; }
INLINE char* b_tile(uint32_t number) { return a_tile(number) + TILE_ROWS * TILE_BYTES; }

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

KERNEL(THREADS)
(const ELEMENT_TYPE* a, const ELEMENT_TYPE* b, const sum_type* biases, const float* scales,
 OPERANDS) {
  const uint32_t across = (COLUMNS + TILE_COLUMNS - 1) / TILE_COLUMNS;
  const uint32_t down = (ROWS + TILE_ROWS - 1) / TILE_ROWS;
  const uint32_t matrix = blockIdx.x / across / down;
  const uint32_t first_row = blockIdx.x / across % down * TILE_ROWS;
  const uint32_t first_column = blockIdx.x % across * TILE_COLUMNS;
  line_starts starts;
  find_lines(&starts, matrix, first_row, first_column);

  // Packed weights arrive while the kernel before this one still runs.
  if (!PACKED) await_inputs();
#pragma unroll 1
  for (uint32_t tile = 0; tile < AHEAD; tile++)
    load_b(b_tile(tile), tile, &starts, b, OPERAND_NAMES);
  if (PACKED) await_inputs();
#pragma unroll 1
  for (uint32_t tile = 0; tile < AHEAD; tile++) {
    load_a(a_tile(tile), tile, &starts, a, OPERAND_NAMES);
    group_copies();
  }

  const uint32_t within = threadIdx.x % RUNS_ACROSS * Y_RUN, column = first_column + within;
  const uint32_t channel = matrix * COLUMNS + min(column, (uint32_t)COLUMNS - Y_RUN);
  const sum_run bias = *(const sum_run*)(biases + channel);
  float scale[Y_RUN];
  UNROLLED (e, Y_RUN) scale[e] = REQUANTIZED ? scales[channel + e] : 1;

  const uint32_t lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  const uint32_t warp_column = warp % WARPS_ACROSS * WARP_COLUMNS;
  const uint32_t warp_row = warp / WARPS_ACROSS % WARPS_DOWN * WARP_ROWS;
  const uint32_t layer = WARPS_DEEP > 1 ? warp / WARPS_ACROSS / WARPS_DOWN : 0;
  warp_sums sums = {0};
  UNROLLED (is_draining, 2) {  // Two loops, so that no branch keeps the loads from the products.
#pragma unroll 1
    for (uint32_t next = is_draining ? TILES : AHEAD; next < TILES + is_draining * AHEAD; next++) {
      AWAIT_COPIES(AHEAD - 1);
      __syncthreads();
      const char* rows = a_tile(next - AHEAD) + warp_row * TILE_BYTES;
      const char* columns = b_tile(next - AHEAD) + warp_column * TILE_BYTES;
      UNROLLED (step, STEPS) {
        add_step(&sums, rows, columns, 32 * (step * WARPS_DEEP + layer), lane);
        if (is_draining) continue;
        // The next tile takes the place of the one before this.
        if (step == 0) load_a(a_tile(next), next, &starts, a, OPERAND_NAMES);
        if (step == (STEPS > 2)) load_b(b_tile(next), next, &starts, b, OPERAND_NAMES);
      }
      group_copies();
    }
  }

  __syncthreads();
  sum_type(*layers)[TILE_ROWS][SUMS_PITCH] = (sum_type(*)[TILE_ROWS][SUMS_PITCH])shared_memory();
  UNROLLED (i, DOWN)
    UNROLLED (j, ACROSS)
      UNROLLED (r, 2) {
        const sum_pair pair = {{total(&sums, i, j, 2 * r), total(&sums, i, j, 2 * r + 1)}};
        sum_type* line = layers[layer][warp_row + 16 * i + 8 * r + lane / 4];
        *(sum_pair*)(line + warp_column + 8 * j + lane % 4 * 2) = pair;
      }
  __syncthreads();

  if (column >= COLUMNS) return;
  const uint32_t lines = min((uint32_t)ROWS - first_row, (uint32_t)TILE_ROWS);
#pragma unroll 1
  for (uint32_t line = threadIdx.x / RUNS_ACROSS; line < lines; line += THREADS / RUNS_ACROSS) {
    sum_run run = *(const sum_run*)&layers[0][line][within];
    UNROLLED (other, WARPS_DEEP - 1) {
      const sum_run more = *(const sum_run*)&layers[other + 1][line][within];
      UNROLLED (e, Y_RUN) run.at[e] = add_product(run.at[e], more.at[e], 1);
    }
    y_type results[Y_RUN];
    UNROLLED (e, Y_RUN) results[e] = finish(run.at[e], bias.at[e], scale[e]);
    uint32_t index;
    if (find_result(&index, matrix, first_row + line, column)) WRITE(y, index, results);
  }
}
