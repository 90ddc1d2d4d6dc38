// A declared shape has 0 for a size that is unknown. In an actual shape, 0 means empty.
#ifndef SHIM_SHAPE_H
#define SHIM_SHAPE_H

#include "nnapi_shim/csrc/bridge/client_calls.h"

#define SHIM_UNKNOWN_SHAPE ((shim_shape){.rank = -1})

// A declared shape from NNAPI's form, where rank 0 means unknown. Returns a ResultCode.
int shim_shape_read(uint32_t rank, const uint32_t* sizes, shim_shape* shape);

bool shim_shape_is_complete(const shim_shape* declared);
bool shim_shape_equals(const shim_shape* a, const shim_shape* b);
bool shim_shape_admits(const shim_shape* declared, const shim_shape* actual);

// Adds what `other` knows to `shape`, unless they disagree.
bool shim_shape_merge(shim_shape* shape, const shim_shape* other);

// Saturates at UINT64_MAX.
uint64_t shim_shape_bytes(const shim_shape* shape, size_t element_size);

// "[1, 0, 3]", for a message: `shim_shape_text(&shape).text`.
typedef struct {
  char text[SHIM_MAX_RANK * sizeof "4294967295, "];
} shim_shape_string;

shim_shape_string shim_shape_text(const shim_shape* shape);

#endif
