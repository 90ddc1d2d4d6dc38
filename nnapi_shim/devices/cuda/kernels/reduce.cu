// Reduce. Int8 is folded as float32, less its zero point, and MULTIPLIER makes output units of
// that.
#include "access.cuh"
#include "thread_group.cuh"

enum { SUM, MEAN, PROD, MAX, MIN };

#if IS_FLOAT || IS_QUANTIZED
typedef FLOAT_TOTAL total_type;
#define HIGHEST LARGEST_FLOAT
#define LOWEST (-HIGHEST)
#define APPLY(function) float_##function(b, a)  // In this order a term that is NaN never wins.
#else
typedef int64_t total_type;
#define HIGHEST 0x7fffffffffffffffll
#define LOWEST (-HIGHEST - 1)
#define APPLY(function) integer_##function(b, a)
#endif

GROUP_FOLD(fold, total_type,
           FUNCTION == MAX    ? APPLY(maximum)
           : FUNCTION == MIN  ? APPLY(minimum)
           : FUNCTION == PROD ? (IS_FLOAT ? a * b : APPLY(mul))
                              : APPLY(add))

INLINE total_type term(x_type x) {
  return IS_BOOLEAN ? x != 0 : IS_QUANTIZED ? x - INPUT_ZERO_POINT : x;
}

KERNEL(THREADS)(OPERANDS) {
  const thread_group t = own_group();
  total_type total = FUNCTION == MAX ? LOWEST : FUNCTION == MIN ? HIGHEST : FUNCTION == PROD;
  await_inputs();
  // Dealt out in turn, factors could overflow for one member and vanish for another.
  if (FUNCTION == PROD) {
    EACH_TERM_IN_ORDER(t, k) total = fold_of_two(total, term(ELEMENT(x, term_index(t, k))));
  } else {
    EACH_TERM(t, k) total = fold_of_two(total, term(ELEMENT(x, term_index(t, k))));
  }
  total = fold(total);
  if (t.member || t.is_spare) return;
  if (IS_QUANTIZED) total *= MULTIPLIER;
  if (FUNCTION == MEAN) total /= LENGTH;
  if (IS_QUANTIZED) {
    total = round_away(clamp_float(total, -128 - OUTPUT_ZERO_POINT, 127 - OUTPUT_ZERO_POINT));
    total += OUTPUT_ZERO_POINT;
  }
  PUT(y, t.item, (y_type)total);
}
