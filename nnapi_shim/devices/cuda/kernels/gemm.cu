// Matrix products, ROWS x DEPTH by DEPTH x COLUMNS, whose rows may be the windows of an image.
//
// A cluster of BLOCKS_DEEP blocks computes one tile of one matrix, and they share out the depth. A
// block's warps divide the tile, and WARPS_DEEP of them share out the depth again. With WARPGROUPS,
// four warps that lie below each other multiply as one.
//
// A block goes through TILES tiles along the depth, of which shared memory holds STAGES. `Tile` in
// filters/tiles.py explains the other sizes.
#include "filter.cuh"

#define WHOLE_DEPTH (BLOCKS_DEEP * TILES * TILE_DEPTH)
#define TILE_BYTES (TILE_DEPTH * (int)sizeof(ELEMENT_TYPE))
#define STAGE_BYTES ((TILE_ROWS + TILE_COLUMNS) * TILE_BYTES)

#define WARPS_DOWN (TILE_ROWS / WARP_ROWS)
#define WARPS_ACROSS (TILE_COLUMNS / WARP_COLUMNS)
#define STEPS (TILE_BYTES / 32 / WARPS_DEEP)
#define SPAN (TILE_BYTES < 128 ? TILE_BYTES : 128)

// Where a byte of a tile's line lies. Units of 16 bytes are permuted, so that those at the same
// depth in eight lines fall in different banks. Lines that are eight apart are permuted alike.
INLINE uint32_t place(uint32_t line, uint32_t byte) {
  const uint32_t swizzle = line % 8 * SPAN / 128 * 16;
  if (!WARPGROUPS) return line * TILE_BYTES + (byte ^ swizzle);
  // Descriptors want eight lines kept together, SPAN bytes of each at a time.
  const uint32_t piece = line / 8 * 8 * TILE_BYTES + byte / SPAN * 8 * SPAN;
  return piece + line % 8 * SPAN + (byte % SPAN ^ swizzle);
}

// The column that a line of b's tile holds. A thread has the sums of two lines in every eight,
// which with DIRECT must make up whole runs.
INLINE uint32_t column_of(uint32_t line) {
  if (!DIRECT) return line;
  const uint32_t within = line % (4 * Y_RUN);
  return line - within + within / 2 % 4 * Y_RUN + within / 8 * 2 + within % 2;
}

// What a thread works on.
typedef struct {
  uint32_t matrix, first_row, first_column, rank;  // Its block's.
  uint32_t warp_row, warp_column, layer;           // Its warp's, within the tile.
} position;

#include "gemm_results.cuh"
#include "gemm_tiles.cuh"

INLINE char* a_tile(uint32_t number) { return shared_memory() + number % STAGES * STAGE_BYTES; }
INLINE char* b_tile(uint32_t number) { return a_tile(number) + TILE_ROWS * TILE_BYTES; }

INLINE position own_position(void) {
  const uint32_t across = (COLUMNS + TILE_COLUMNS - 1) / TILE_COLUMNS;
  const uint32_t down = (ROWS + TILE_ROWS - 1) / TILE_ROWS;
  const uint32_t tile = blockIdx.x / BLOCKS_DEEP, warp = threadIdx.x / WARP;
  const position at = {tile / across / down,
                       tile / across % down * TILE_ROWS,
                       tile % across * TILE_COLUMNS,
                       blockIdx.x % BLOCKS_DEEP,
                       warp % WARPS_DOWN * WARP_ROWS,
                       warp / WARPS_DOWN % WARPS_ACROSS * WARP_COLUMNS,
                       WARPS_DEEP > 1 ? warp / WARPS_DOWN / WARPS_ACROSS : 0};
  return at;
}

KERNEL(THREADS)
(const ELEMENT_TYPE* a, const ELEMENT_TYPE* b, const sum_type* biases, const float* scales,
 OPERANDS) {
  const position at = own_position();
  const uint32_t first = at.rank * TILES, lane = threadIdx.x % WARP;
  line_starts starts;
  find_lines(&starts, &at);

  // Packed weights arrive while the kernel before this one still runs.
  if (!PACKED) await_inputs();
#pragma unroll 1
  for (uint32_t tile = 0; tile < AHEAD; tile++)
    load_b(b_tile(tile), first + tile, &starts, b, OPERAND_NAMES);
  const finishes finishing = fetch_finishes(&at, biases, scales);
  if (PACKED) await_inputs();
#pragma unroll 1
  for (uint32_t tile = 0; tile < AHEAD; tile++) {
    load_a(a_tile(tile), first + tile, &starts, a, OPERAND_NAMES);
    group_copies();
  }

  warp_sums sums = {0};
#if WARPGROUPS
  pin_sums(&sums);
#pragma unroll 1
  for (uint32_t tile = 0, next = AHEAD; tile < TILES; tile++, next++) {
    AWAIT_COPIES(AHEAD - 1);
    publish_operands();
    __syncthreads();
    const char* rows = a_tile(tile) + at.warp_row / 64 * 64 * TILE_BYTES;
    const char* columns = b_tile(tile) + at.warp_column * TILE_BYTES;
    begin_products();
    UNROLLED (step, STEPS) add_step(&sums, rows, columns, 32 * step, lane);
    group_products();
    if (next < TILES) {
      load_a(a_tile(next), first + next, &starts, a, OPERAND_NAMES);
      load_b(b_tile(next), first + next, &starts, b, OPERAND_NAMES);
    }
    group_copies();
    AWAIT_PRODUCTS(LAG);
  }
  AWAIT_PRODUCTS(0);
  pin_sums(&sums);
#else
  UNROLLED (is_draining, 2) {  // Two loops, so that no branch keeps the loads from the products.
#pragma unroll 1
    for (uint32_t next = is_draining ? TILES : AHEAD; next < TILES + is_draining * AHEAD; next++) {
      AWAIT_COPIES(AHEAD - 1);
      __syncthreads();
      const char* rows = a_tile(next - AHEAD) + at.warp_row * TILE_BYTES;
      const char* columns = b_tile(next - AHEAD) + at.warp_column * TILE_BYTES;
      UNROLLED (step, STEPS) {
        add_step(&sums, rows, columns, 32 * (step * WARPS_DEEP + at.layer), lane);
        if (is_draining) continue;
        // The next tile takes the place of the one before this.
        if (step == 0) load_a(a_tile(next), first + next, &starts, a, OPERAND_NAMES);
        if (step == (STEPS > 2)) load_b(b_tile(next), first + next, &starts, b, OPERAND_NAMES);
      }
      group_copies();
    }
  }
#endif
  write_sums(&sums, finishing, &at, OPERAND_NAMES);
}
