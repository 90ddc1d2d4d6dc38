#include "nnapi_shim/csrc/base/shortage.h"

#include <android/NeuralNetworksTypes.h>
#include <sys/mman.h>

// NumPy's BLAS is the largest thing that we load.
enum { PROBE_BYTES = 64 << 20 };

bool shim_has_room(size_t bytes) {
  void* room = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return room != MAP_FAILED && munmap(room, bytes) == 0;
}

int shim_blame_memory(int otherwise) {
  return shim_has_room(PROBE_BYTES) ? otherwise : ANEURALNETWORKS_OUT_OF_MEMORY;
}
