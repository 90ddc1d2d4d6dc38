// What a plan's constants are on the GPU. Blobs with the same bytes share one, which lives as long
// as any of them does. Both calls need the GPU entered.
#ifndef SHIM_CUDA_CONSTANTS_H
#define SHIM_CUDA_CONSTANTS_H

#include "nnapi_shim/csrc/base/blob.h"
#include "nnapi_shim/csrc/cuda/driver.h"
#include "nnapi_shim/csrc/cuda/program_format.h"

cu_result shim_gpu_weights(shim_blob* blob, void** memory);

// The kernel in a cubin, made fit for this launch.
cu_result shim_gpu_kernel(shim_blob* cubin, const char* entry, const shim_gpu_launch* launch,
                          cu_function** function);

#endif
