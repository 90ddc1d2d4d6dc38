// A thread group is the MEMBERS threads that share the LENGTH terms of one of COUNT items. The
// threads of COLUMNS groups alternate, so that neighbours read adjoining elements when terms lie
// INNER apart. Both numbers are powers of two. What a group does together, the whole block must do.
#pragma once

#include "functions.cuh"

#define SPAN (MEMBERS * COLUMNS)

typedef struct {
  uint32_t item, member;
  bool is_spare;  // A group past the last item repeats that one, and must write nothing.
} thread_group;

INLINE thread_group own_group(void) {
  const uint32_t item =
      (blockIdx.x * (THREADS / SPAN) + threadIdx.x / SPAN) * COLUMNS + threadIdx.x % COLUMNS;
  return {item < COUNT ? item : (uint32_t)COUNT - 1, threadIdx.x / COLUMNS % MEMBERS,
          item >= COUNT};
}

// Where the group's term k lies in a tensor of [COUNT / INNER, LENGTH, INNER].
INLINE uint32_t term_index(thread_group t, uint32_t k) {
  return (t.item / INNER * LENGTH + k) * INNER + t.item % INNER;
}

// The most terms of a member, and how many of them it fetches at once.
#define SHARE ((uint32_t)((LENGTH + MEMBERS - 1ll) / MEMBERS))
enum { AT_ONCE = SHARE > 8 && SHARE <= 16 ? 16 : 8 };

// Deals the terms out in turn.
#define EACH_TERM(t, k)                                                           \
  _Pragma("unroll AT_ONCE") for (uint32_t turn = 0, k = (t).member; turn < SHARE; \
                                 turn++, k += MEMBERS) if (LENGTH % MEMBERS == 0 || k < LENGTH)

// Gives each member a stretch of consecutive terms instead.
#define EACH_TERM_IN_ORDER(t, k) \
  for (uint32_t k = (t).member * SHARE, left = SHARE; left && k < LENGTH; k++, left--)

// Defines `name(x)`, which gives every member the `formula` of a and b over the group's values.
#define GROUP_FOLD(name, type, formula)                                          \
  INLINE type name##_of_two(type a, type b) { return formula; }                  \
  INLINE type name(type x) {                                                     \
    UNROLL for (int apart = COLUMNS; apart < SPAN && apart < WARP; apart *= 2) { \
      x = name##_of_two(x, __shfl_xor_sync(ALL_LANES, x, apart));                \
    }                                                                            \
    if (SPAN <= WARP) return x;                                                  \
    __shared__ type parts[THREADS];                                              \
    parts[threadIdx.x] = x;                                                      \
    __syncthreads();                                                             \
    const type* own = parts + threadIdx.x / SPAN * SPAN + threadIdx.x % WARP;    \
    x = own[0];                                                                  \
    UNROLL for (int k = WARP; k < SPAN; k += WARP) x = name##_of_two(x, own[k]); \
    __syncthreads();                                                             \
    return x;                                                                    \
  }

// Defines `name(t, x)`, the sum of the values of the members before this one. Call it once.
#define GROUP_PREFIX(name, type)                                                                 \
  INLINE type name(thread_group t, type x) {                                                     \
    __shared__ type parts[THREADS];                                                              \
    parts[threadIdx.x] = x;                                                                      \
    __syncthreads();                                                                             \
    type sum = 0;                                                                                \
    for (uint32_t back = t.member; back > 0; back--) sum += parts[threadIdx.x - back * COLUMNS]; \
    return sum;                                                                                  \
  }
