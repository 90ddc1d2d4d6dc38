// Parameters of the kernels that address elements by data. Read by cffi.
// An `index_size` is 4 or 8: that of int32 or of int64.
#ifndef NK_INDEXING_PARAMS_H
#define NK_INDEXING_PARAMS_H

#include <stdint.h>

// gather(input [batches, outer, size, slice], indices [batches, count])
//   -> output [batches, outer, count, slice]. Rows are the output's slices, and channels bytes.
typedef struct {
  int64_t outer, size, count, slice;
  int32_t index_size;
  int32_t missing;  // The byte that fills a slice out of range, or -1 to fail instead.
} nk_gather_params;

typedef enum {
  NK_SCATTER_REPLACE,
  NK_SCATTER_ADD_FLOAT,
  NK_SCATTER_ADD_INTEGER,
  NK_SCATTER_OR,
} nk_scatter_mode;

// scatter(int64 positions [count], updates [count, slice]) -> output [..., slice], in place.
// Channels are the elements of a slice. A position is in range, or negative for no update.
typedef struct {
  int64_t count, slice;
  int32_t element_size;
  nk_scatter_mode mode;
} nk_scatter_params;

// locate(coordinates [rows, rank]) -> int64 positions [rows].
typedef struct {
  int32_t rank, index_size;
  int32_t saturates;  // Else a coordinate that is negative or not below its limit fails.
  int64_t limits[12], strides[12];
  int64_t wraps[12];  // Added to a negative coordinate, before the check.
} nk_locate_params;

// search(int32 wanted [rows], int32 keys [size]) -> (int32 indices or -1 [rows], bool [rows]).
// reversed_prefixes(lengths [rows]) -> int32 indices [rows, size].
typedef struct {
  int64_t size;
  int32_t index_size;
} nk_sequence_params;

// non_zero(bool input) -> (int64 coordinates [size, rank], int32 {count, rank}), in one call.
typedef struct {
  int64_t size;
  int32_t rank;
  int64_t shape[12];
} nk_non_zero_params;

// top_k_{f32,integer}(input [rows, size], scratch of 16 * k bytes) -> int32 indices [rows, k].
typedef struct {
  int64_t size, k;
  int32_t element_size;
} nk_top_k_params;

#endif
