#include "nnapi_shim/csrc/shortage.h"

#include <android/NeuralNetworksTypes.h>
#include <sys/mman.h>

// NumPy's BLAS is the largest thing that we load.
enum { PROBE_BYTES = 64 << 20 };

int shim_blame_memory(int otherwise) {
  void* room = mmap(NULL, PROBE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) return ANEURALNETWORKS_OUT_OF_MEMORY;
  munmap(room, PROBE_BYTES);
  return otherwise;
}
