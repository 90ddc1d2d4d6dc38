// A warp's part of a product: WARP_ROWS by WARP_COLUMNS sums, laid out as ptx_matrix.cuh says.
//
// Each method gives `add_step`, for the 32 bytes of depth from `byte` in two tiles, and `total`.
// With WARPGROUPS, `a` is the first line of the warpgroup, and the step is only started.
#pragma once

#include <ptx_matrix.cuh>

#define FMA 1    // Float32 without tensor cores.
#define SPLIT 2  // Float32 as the sum of two TF32 numbers.
#define HALF 3
#define INT8 4

#define DOWN (WARP_ROWS / 16)
#define ACROSS (WARP_COLUMNS / 8)

typedef struct {
  sum_type main[DOWN][ACROSS][4];
#if METHOD == SPLIT
  float small[DOWN][ACROSS][4];
#elif METHOD == INT8
  int32_t of_a[DOWN][4], of_b[ACROSS][4];  // Each operand times ones, for the other's zero point.
#endif
} warp_sums;

#if WARPGROUPS

#include <ptx_warpgroup.cuh>

// Where the operand starts, the bytes from eight lines to the next eight, and the swizzle's span.
INLINE uint64_t descriptor(const char* lines, uint32_t byte) {
  const uint64_t swizzle = SPAN == 128 ? 1 : SPAN == 64 ? 2 : 3, stride = 8 * TILE_BYTES / 16;
  const uint32_t start = matrix_address(lines) % (1 << 18) / 16 + place(0, byte) / 16;
  return swizzle << 62 | stride << 32 | (1 << 16) + start;
}

INLINE void add_step(warp_sums* sums, const char* a, const char* b, uint32_t byte, uint32_t lane) {
  start_product((sum_type*)sums->main, descriptor(a, byte), descriptor(b, byte));
}

INLINE void pin_sums(warp_sums* sums) {
  UNROLLED (j, ACROSS)
    UNROLLED (k, 4) pin_sum(&sums->main[0][j][k]);
}

#elif METHOD == FMA

INLINE void add_step(warp_sums* sums, const char* a, const char* b, uint32_t byte, uint32_t lane) {
  UNROLLED (part, 2) {
    float4 rows[DOWN][2];
    UNROLLED (i, DOWN)
      UNROLLED (r, 2)
        rows[i][r] =
            *(const float4*)(a + (16 * i + 8 * r) * TILE_BYTES + place(lane / 4, byte + 16 * part));
    UNROLLED (j, ACROSS)
      UNROLLED (c, 2) {
        const float4 w =
            *(const float4*)(b + 8 * j * TILE_BYTES + place(lane % 4 * 2 + c, byte + 16 * part));
        UNROLLED (i, DOWN)
          UNROLLED (r, 2) {
            const float4 x = rows[i][r];
            float* sum = &sums->main[i][j][2 * r + c];
            *sum = fmaf(x.w, w.w, fmaf(x.z, w.z, fmaf(x.y, w.y, fmaf(x.x, w.x, *sum))));
          }
      }
  }
}

#else

typedef struct {
  uint32_t a[DOWN][4], b[2 * ACROSS];
} fragments;

#if METHOD == SPLIT

INLINE void multiply(warp_sums* sums, fragments* high) {
  fragments low;
  UNROLLED (i, DOWN)
    UNROLLED (k, 4) low.a[i][k] = split_tf32(&high->a[i][k]);
  UNROLLED (k, 2 * ACROSS) low.b[k] = split_tf32(&high->b[k]);
  UNROLLED (i, DOWN)
    UNROLLED (j, ACROSS) {
      // A long sum would drift towards zero in the tensor cores, so each step's is added outside.
      float step[4] = {0};
      multiply_tf32(step, high->a[i], &high->b[2 * j]);
      multiply_tf32(sums->small[i][j], low.a[i], &high->b[2 * j]);
      multiply_tf32(sums->small[i][j], high->a[i], &low.b[2 * j]);
      UNROLLED (k, 4) sums->main[i][j][k] += step[k];
    }
}

#elif METHOD == HALF

INLINE void multiply(warp_sums* sums, const fragments* f) {
  UNROLLED (i, DOWN)
    UNROLLED (j, ACROSS) multiply_half(sums->main[i][j], f->a[i], &f->b[2 * j]);
}

#else

INLINE void multiply(warp_sums* sums, const fragments* f) {
  const uint32_t ones[4] = {0x01010101, 0x01010101, 0x01010101, 0x01010101};
  UNROLLED (i, DOWN)
    UNROLLED (j, ACROSS) multiply_int8(sums->main[i][j], f->a[i], &f->b[2 * j]);
  if (B_ZERO)
    UNROLLED (i, DOWN) multiply_int8(sums->of_a[i], f->a[i], ones);
  if (A_ZERO && !PACKED)
    UNROLLED (j, ACROSS) multiply_int8(sums->of_b[j], ones, &f->b[2 * j]);
}

#endif

INLINE void add_step(warp_sums* sums, const char* a, const char* b, uint32_t byte, uint32_t lane) {
  a += place(lane % 16, byte + lane / 16 * 16);
  b += place(lane / 16 * 8 + lane % 8, byte + lane / 8 % 2 * 16);
  fragments f;
  UNROLLED (i, DOWN) load_fragments(f.a[i], a + 16 * i * TILE_BYTES);
  UNROLLED (j, ACROSS / 2) load_fragments(&f.b[4 * j], b + 16 * j * TILE_BYTES);
  multiply(sums, &f);
}

#endif

INLINE sum_type total(const warp_sums* sums, int i, int j, int k) {
  const sum_type sum = sums->main[i][j][k];
#if METHOD == SPLIT
  return fabsf(sum) < INFINITY ? sum + sums->small[i][j][k] : sum;  // Infinity's rest is NaN.
#elif METHOD == INT8
  // Past the depth's end a is its zero point, so those terms vanish. Packing folds in `of_b`.
  const uint32_t centred =
      (uint32_t)sums->of_a[i][k] - (uint32_t)A_ZERO * (TILES * TILE_DEPTH / WARPS_DEEP);
  return (uint32_t)sum - B_ZERO * centred - A_ZERO * (uint32_t)sums->of_b[j][k];
#else
  return sum;
#endif
}
