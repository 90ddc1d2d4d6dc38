// Runs a kernel's grid on the calling thread.
#ifndef EMULATOR_GRID_H
#define EMULATOR_GRID_H

#include "nnapi_shim/csrc/cuda/program_format.h"

typedef struct {
  char* memory;
  uint64_t size;
} emulator_mapping;

typedef struct {
  void* entry;
  char *static_shared, *static_shared_end;
  void* arguments[SHIM_GPU_MAX_ARGS];
  emulator_mapping variables[SHIM_GPU_MAX_ARGS];  // What each argument lies in, unless a constant.
  uint32_t blocks, cluster_blocks, threads, shared_bytes;
} emulator_launch;

// Returns NULL, or what went wrong. One launch may run at a time.
const char* emulator_run(const emulator_launch* launch);

// Junk-filled bytes between pages that may not be touched. Their end, rounded up to the alignment,
// meets the second. NULL when memory runs out.
char* emulator_map(uint64_t size, uint64_t alignment);
void emulator_unmap(char* memory, uint64_t size);

#endif
