// A plan once loaded: its image's tables, kernels and constants, by address.
#ifndef SHIM_LOADER_H
#define SHIM_LOADER_H

#include <stdatomic.h>

#include "kernels_c/kernel.h"
#include "nnapi_shim/csrc/cuda/program.h"
#include "nnapi_shim/csrc/runtime/plan.h"

struct shim_plan {
  atomic_size_t references;
  shim_blob* image;
  const shim_plan_header* header;
  const shim_step* steps;
  const shim_instruction* instructions;
  const shim_ref* refs;
  const char* params;
  const char* text;
  nk_function* kernels;
  size_t constant_count;
  shim_blob** constants;
  void** constant_data;
  shim_gpu_program** programs;  // By step. NULL if none is a GPU step.
  // The one that holds its constants, if it is watched: see bridge/stored_compilation.h.
  struct shim_store* store;
  void (*close_store)(struct shim_store* store);
};

#endif
