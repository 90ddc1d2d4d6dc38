#include "nnapi_shim/csrc/cuda/mirror.h"

#include <string.h>

#include "nnapi_shim/csrc/cuda/driver.h"

// Each of these runs with the GPU entered and locked.
typedef cu_result (*change)(shim_mirror* mirror);

static cu_result allocate(shim_mirror* mirror) {
  void* memory = mirror->on_gpu;
  if (memory == NULL) CU_TRY(shim_gpu_allocate(&memory, mirror->size));
  mirror->on_gpu = memory;
  return CU_SUCCESS;
}

static cu_result synchronize(shim_mirror* mirror) {
  CU_TRY(allocate(mirror));
  if (mirror->freshness == SHIM_FRESH_NOWHERE) {
    CU_TRY(shim_gpu_clear(mirror->on_gpu, mirror->size));
    mirror->freshness = SHIM_FRESH_ON_GPU;
    return CU_SUCCESS;
  }
  if (mirror->freshness == SHIM_FRESH_ON_HOST) {
    CU_TRY(shim_gpu_copy(mirror->on_gpu, mirror->on_host, mirror->size));
  } else if (mirror->freshness == SHIM_FRESH_ON_GPU) {
    CU_TRY(shim_gpu_copy(mirror->on_host, mirror->on_gpu, mirror->size));
  }
  mirror->freshness = SHIM_FRESH_ON_BOTH;
  return CU_SUCCESS;
}

static cu_result deallocate(shim_mirror* mirror) { return cu.cuMemFree_v2(mirror->on_gpu); }

static cu_result apply(change function, shim_mirror* mirror) {
  CU_TRY(shim_gpu_enter());
  shim_gpu_lock();
  const cu_result result = function(mirror);
  shim_gpu_unlock();
  shim_gpu_leave();
  return result;
}

shim_run_result shim_mirror_use_on_gpu(shim_mirror* mirror, bool for_writing) {
  cu_result result = CU_SUCCESS;
  const bool is_stale =
      mirror->freshness == SHIM_FRESH_ON_HOST || mirror->freshness == SHIM_FRESH_NOWHERE;
  if (!for_writing && is_stale) result = apply(synchronize, mirror);
  if (for_writing && mirror->on_gpu == NULL) result = apply(allocate, mirror);
  if (for_writing && result == CU_SUCCESS) mirror->freshness = SHIM_FRESH_ON_GPU;
  return shim_gpu_result(result);
}

shim_run_result shim_mirror_use_on_host(shim_mirror* mirror, bool for_writing) {
  const bool is_zero = mirror->freshness == SHIM_FRESH_NOWHERE;
  if (is_zero && !for_writing) memset(mirror->on_host, 0, mirror->size);
  if (is_zero || for_writing) mirror->freshness = SHIM_FRESH_ON_HOST;
  const bool is_stale = mirror->freshness == SHIM_FRESH_ON_GPU;
  return shim_gpu_result(is_stale ? apply(synchronize, mirror) : CU_SUCCESS);
}

void shim_mirror_free(shim_mirror* mirror) {
  if (mirror->on_gpu != NULL) apply(deallocate, mirror);
}
