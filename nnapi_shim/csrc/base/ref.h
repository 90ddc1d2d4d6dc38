// How a plan or a GPU program names memory without holding a pointer. Read by cffi.
#ifndef SHIM_REF_H
#define SHIM_REF_H

#include <stdint.h>

// Of the arena, the scratch, each constant and each table of the image.
#define SHIM_ALIGNMENT 64

typedef enum {
  SHIM_SPACE_NONE,     // An absent optional argument.
  SHIM_SPACE_ARENA,    // Lives for a run.
  SHIM_SPACE_SCRATCH,  // Lives for a tile; each thread has its own.
  SHIM_SPACE_INPUT,
  SHIM_SPACE_OUTPUT,
  SHIM_SPACE_EXTENTS,  // An int32 for each of a run's.
  SHIM_SPACE_CONSTANT,
  SHIM_SPACE_PINNED,  // Of a GPU step alone: host memory that kernels can reach.
} shim_space;

// The address `offset + stride * slots[slot]` within buffer `index` of a space: see shim_index in
// plan_format.h. It may lie before the buffer: a band holds only some rows of a tensor, and its
// reference says where row 0 would be.
typedef struct {
  uint32_t space, index;
  int64_t offset, stride;
  uint32_t slot;
} shim_ref;

#endif
