// A memory is either a mapped file or one tensor of our own: made from a descriptor, or state.
#ifndef SHIM_MEMORY_H
#define SHIM_MEMORY_H

#include <android/NeuralNetworks.h>

#include "nnapi_shim/csrc/base/blob.h"
#include "nnapi_shim/csrc/base/object.h"
#include "nnapi_shim/csrc/cuda/mirror.h"

struct ANeuralNetworksMemory {
  shim_object object;
  char* data;
  size_t size;
  bool writable;
  bool is_dma_buf;
  int dma_buf;  // Our descriptor of it.
  // False from the creation of a tensor, or a failed write to it, until a write succeeds.
  _Atomic bool initialized;
  ANeuralNetworksMemoryDesc* descriptor;  // NULL for a file and for state.
  shim_blob* tensor;
  shim_mirror mirror;  // Of a tensor.
};

// What ANeuralNetworksMemory_createFromFd does. Returns a ResultCode.
int shim_memory_map(size_t size, int protect, int fd, size_t offset,
                    ANeuralNetworksMemory** memory);

// These bracket the CPU's use of a memory, so that it and a dma-buf's device see each other's
// writes. They return a ResultCode.
int shim_memory_begin_access(const ANeuralNetworksMemory* memory, bool for_writing);
int shim_memory_end_access(const ANeuralNetworksMemory* memory, bool for_writing);

// For a mapped file. Returns a ResultCode.
int shim_memory_check_region(const ANeuralNetworksMemory* memory, size_t offset, size_t length);

// Readies the memory to be read or written at `data`. With `on_gpu`, readies a tensor for a GPU
// step instead, and gives its address there. Returns a ResultCode.
int shim_memory_use(const ANeuralNetworksMemory* memory, bool for_writing, void** on_gpu);

// See client_calls.h.
int shim_create_state(size_t size, ANeuralNetworksMemory** memory);
void shim_clear_state(ANeuralNetworksMemory* memory);

// Records whether a write succeeded.
void shim_memory_note_write(const ANeuralNetworksMemory* memory, bool succeeded);

#endif
