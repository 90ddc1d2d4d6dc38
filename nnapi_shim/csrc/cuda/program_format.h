// A GPU step as data: a pointer-free image among a plan's parameters. Read by cffi.
//
// Its references are shim_refs into the GPU's memory. ARENA's index is that of one of the program's
// allocations, and CONSTANT's is that of a constant of the plan. SCRATCH is a block that starts as
// zeros, and that each run leaves so. PINNED's index is that of a block on the host.
#ifndef SHIM_CUDA_PROGRAM_FORMAT_H
#define SHIM_CUDA_PROGRAM_FORMAT_H

#include "nnapi_shim/csrc/base/ref.h"

#define SHIM_GPU_MAX_ARGS 64
// Kernels may read a buffer up to the next multiple of this many bytes.
#define SHIM_GPU_VECTOR_BYTES 16
// The second is for tensors that are updated in place, and is not made while those stay on the GPU.
#define SHIM_GPU_PINNED_BLOCKS 2

typedef struct {
  uint32_t cubin;  // Index among the plan's constants.
  uint32_t entry;  // Offset within the text.
  uint32_t first_ref, ref_count;
  uint32_t blocks, cluster_blocks, threads, shared_bytes;
} shim_gpu_launch;

// A tensor that crosses the bus, by way of its own part of a pinned block.
typedef struct {
  shim_ref place, pinned;
  uint64_t size;
  // -1, or the launch, listed after the body's, that moves it between the two, which for a small
  // tensor is quicker than the copy engine.
  int32_t launch;
  // -1, or the transfer in the other direction that has the same allocation as its place. If one
  // tensor on the GPU is given for both, it stands in for the allocation, and nothing is copied.
  int32_t twin;
  // Unless `unit_size` is 0, the caller's tensor has only that many bytes times this extent.
  uint32_t extent;
  uint64_t unit_size;
} shim_gpu_transfer;

// A word of the first pinned block, which a kernel may set to an nk_status.
typedef struct {
  uint64_t pinned;
  uint32_t label;  // Offset within the text.
} shim_gpu_status;

typedef struct {
  uint32_t allocation_count, upload_count, download_count, launch_count, status_count;
  uint32_t section_count;  // Of the body: one for each canonical node that launches something.
  uint64_t pinned_sizes[SHIM_GPU_PINNED_BLOCKS], scratch_size;
  // Offsets of the tables within the image. An allocation is a uint64_t size. The transfers are the
  // uploads and then the downloads. `bounds` has the uint32_t index of the launch at which each
  // section starts, and last the one at which the body ends.
  uint64_t allocations, transfers, launches, statuses, bounds, refs, text;
} shim_gpu_header;

#endif
