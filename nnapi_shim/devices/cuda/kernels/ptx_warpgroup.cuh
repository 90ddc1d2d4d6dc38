// Hopper's wgmma: a warpgroup, which is four warps from a multiple of four, multiplies 64 rows by
// WARP_COLUMNS columns over 32 bytes of depth, from shared memory and in the background.
//
// Its warp w has the sums of rows 16w to 16w + 15, with each eight columns laid out as in
// ptx_matrix.cuh. Each is an operand of the instruction, so FOR_LATER_SUMS(X) must be X(n) for each
// n from 3 to WARP_COLUMNS / 2 + 1.
#pragma once

#include <ptx_matrix.cuh>

// As a descriptor has it.
INLINE uint32_t matrix_address(const void* shared) { return shared_address(shared); }

// Between a thread's writes to shared memory and the barrier after which they are multiplied.
INLINE void publish_operands(void) { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Comes before the first `start_product` of a group.
INLINE void begin_products(void) { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

#define QUOTED(x) #x
#define SHAPE(columns) "wgmma.mma_async.sync.aligned.m64n" QUOTED(columns)
#define PLACE(n) ", %" #n
#define SUM(n) , SUM_CONSTRAINT(sums[n - 2])
#if FLOATS
#define SUM_CONSTRAINT "+f"
#define FORM(sums) "k16.f32.f16.f16 " sums ", %0, %1, 1, 1, 1, 0, 0;"  // Nothing is transposed.
#else
#define SUM_CONSTRAINT "+r"
#define FORM(sums) "k32.s32.s8.s8 " sums ", %0, %1, 1;"
#endif

// `a` and `b` are descriptors of matrices of float16 or int8, whose lines run along the depth.
INLINE void start_product(sum_type sums[WARP_COLUMNS / 2], uint64_t a, uint64_t b) {
  asm volatile(SHAPE(WARP_COLUMNS) FORM("{%2" FOR_LATER_SUMS(PLACE) "}")
               : "+l"(a), "+l"(b)SUM(2) FOR_LATER_SUMS(SUM)::"memory");
}

// Makes a group of the products that this warpgroup has started since the last group.
INLINE void group_products(void) { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits for all of this warpgroup's groups but the latest few.
#define AWAIT_PRODUCTS(but) asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(but) : "memory")

// Keeps the compiler from moving a use of the sum across this place.
INLINE void pin_sum(sum_type* sum) { asm volatile("" : SUM_CONSTRAINT(*sum)::"memory"); }
