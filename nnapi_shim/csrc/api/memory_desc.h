// A descriptor: the type of a tensor, and the inputs and outputs that it may serve as.
#ifndef SHIM_MEMORY_DESC_H
#define SHIM_MEMORY_DESC_H

#include "nnapi_shim/csrc/api/compilation.h"

typedef struct shim_role shim_role;

struct ANeuralNetworksMemoryDesc {
  shim_object object;
  bool finished;
  shim_role* roles;
  shim_port tensor;  // Only its shape means anything before the first role.
};

// `position` is that of a port of the compilation's model.
bool shim_memory_desc_has_role(const ANeuralNetworksMemoryDesc* desc,
                               const ANeuralNetworksCompilation* compilation, uint32_t position);

#endif
