// Functions of two tensors of int32, int64 or booleans.
#include "kernels_c/elementwise/block.h"
#include "kernels_c/integers.h"

// Dividing the lowest integer by -1 would trap.
NK_INLINE int64_t quotient(int64_t a, int64_t b) { return b == -1 ? nk_subtract(0, a) : a / b; }
NK_INLINE int64_t rest(int64_t a, int64_t b) { return b == -1 ? 0 : a % b; }

NK_INLINE bool truncates_upward(int64_t a, int64_t b) { return rest(a, b) && (a < 0) != (b < 0); }

static int64_t power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2, base = nk_multiply(base, base)) {
    if (exponent % 2) result = nk_multiply(result, base);
  }
  return result;
}

NK_INLINE nk_status check(nk_binary_function function, int64_t b) {
  const bool divides = function == NK_BINARY_DIV || function == NK_BINARY_FLOOR_DIV ||
                       function == NK_BINARY_FLOOR_MOD;
  if (divides && b == 0) return NK_STATUS_DIVISION_BY_ZERO;
  return function == NK_BINARY_POW && b < 0 ? NK_STATUS_VALUE_OUT_OF_DOMAIN : NK_STATUS_OK;
}

NK_INLINE int64_t apply(nk_binary_function function, int64_t a, int64_t b) {
  switch (function) {
    case NK_BINARY_ADD:
      return nk_add(a, b);
    case NK_BINARY_SUB:
      return nk_subtract(a, b);
    case NK_BINARY_MUL:
      return nk_multiply(a, b);
    case NK_BINARY_DIV:
      return quotient(a, b);
    case NK_BINARY_MAXIMUM:
      return nk_max(a, b);
    case NK_BINARY_MINIMUM:
      return nk_min(a, b);
    case NK_BINARY_SQUARED_DIFFERENCE:
      return power(nk_subtract(a, b), 2);
    case NK_BINARY_POW:
      return power(a, b);
    case NK_BINARY_FLOOR_MOD:
      return rest(a, b) + (truncates_upward(a, b) ? b : 0);
    case NK_BINARY_EQUAL:
      return a == b;
    case NK_BINARY_NOT_EQUAL:
      return a != b;
    case NK_BINARY_LESS:
      return a < b;
    case NK_BINARY_LESS_EQUAL:
      return a <= b;
    default:
      return b == 0 ? 0 : quotient(a, b) - truncates_upward(a, b);
  }
}

NK_INLINE nk_status binary_rows(nk_binary_function function, int size,
                                const nk_integer_binary_params* p, const nk_block* block) {
  const int64_t a_step = block->x[0].step != 0, b_step = block->x[1].step != 0;
  const int64_t low = p->low, high = p->high;
  NK_EACH_ROW(row, block, 2) {
    for (int64_t i = 0; i < row.count; i++) {
      const int64_t x = nk_read_number(row.x[0].at, i * a_step, size);
      const int64_t y = nk_read_number(row.x[1].at, i * b_step, size);
      const nk_status status = check(function, y);
      if (status != NK_STATUS_OK) return status;
      const int64_t result = apply(function, x, y);
      const int64_t wrapped = size == 4 ? (int32_t)result : result;
      nk_write_integer(row.y.at, i, function >= NK_BINARY_EQUAL ? 1 : size,
                       nk_min(nk_max(wrapped, low), high));
    }
  }
  return NK_STATUS_OK;
}

#define CASE(name)       \
  case NK_BINARY_##name: \
    return binary_rows(NK_BINARY_##name, size, p, block)

// The common functions get loops of their own. The rest choose once an element.
NK_INLINE nk_status binary(int size, const nk_integer_binary_params* p, const nk_block* block) {
  switch (p->function) {
    CASE(ADD);
    CASE(SUB);
    CASE(MUL);
    CASE(MAXIMUM);
    CASE(MINIMUM);
    CASE(EQUAL);
    CASE(LESS);
    default:
      return binary_rows(p->function, size, p, block);
  }
}

NK_MAP_LOOP(binary_integer, nk_integer_binary_params) {
  if (block->x[0].size == 1) return binary(1, p, block);
  return block->x[0].size == 4 ? binary(4, p, block) : binary(8, p, block);
}
