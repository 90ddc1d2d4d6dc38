// What the interpreter in map.simd.c hands to the loop of an instruction.
#ifndef NK_ELEMENTWISE_BLOCK_H
#define NK_ELEMENTWISE_BLOCK_H

#include "kernels_c/elementwise/params.h"
#include "kernels_c/simd/lanes.h"

// One operand, in bytes.
typedef struct {
  void* at;
  int64_t stride;  // Between rows.
  int32_t step;    // Between channels: `size`, or 0 to broadcast.
  int32_t size;
} nk_rows;

// `rows` rows of `count` elements. Both are at least 1.
typedef struct {
  nk_rows x[NK_MAP_MAX_INPUTS], y;
  int64_t rows, count;
} nk_block;

// Declares or defines the loop for NK_MAP_<NAME>, once for each instruction set.
#define NK_MAP_LOOP(name, params_type)                                                   \
  nk_status NK_FOR_THIS_ISA(nk_map_##name)(__attribute__((unused)) const params_type* p, \
                                           const nk_block* block)

NK_INLINE void nk_next_row(nk_block* row, int inputs) {
  NK_UNROLL for (int k = 0; k < inputs; k++) row->x[k].at = (char*)row->x[k].at + row->x[k].stride;
  row->y.at = (char*)row->y.at + row->y.stride;
  row->rows--;
}

// `row` is a copy of the block, which no store to the output can change.
#define NK_EACH_ROW(row, block, inputs) \
  for (nk_block row = *(block); row.rows > 0; nk_next_row(&row, inputs))

// Reads along a row. A broadcast element is read from a vector of copies, with a step of 0, so
// that one loop serves every kind of broadcast.
typedef struct {
  const char* next;
  int64_t step;
} nk_reader;

// An element of 1, 2 or 4 bytes, in every place of a vector.
NK_INLINE vi nk_copies_of(const void* element, int size) {
  if (size == 1) return vi_splat((int32_t)(*(const uint8_t*)element * 0x01010101u));
  if (size == 2) return vi_splat((int32_t)(*(const uint16_t*)element * 0x00010001u));
  int32_t bits;
  memcpy(&bits, element, sizeof bits);
  return vi_splat(bits);
}

NK_INLINE nk_reader nk_start_reading(nk_rows x, int size, vi* copies) {
  if (x.step != 0) return (nk_reader){x.at, x.step};
  *copies = nk_copies_of(x.at, size);
  return (nk_reader){(const char*)copies, 0};
}

// Where the next `count` elements lie. They must fit a vector.
NK_INLINE const void* nk_take(nk_reader* x, int count) {
  const char* from = x->next;
  x->next += count * x->step;
  return from;
}

NK_INLINE vf nk_next_floats(nk_reader* x, int n) { return vf_read(nk_take(x, NK_LANES), n); }
NK_INLINE vi nk_next_bytes(nk_reader* x, int n) { return vi_read_i8(nk_take(x, NK_LANES), n); }

#endif
