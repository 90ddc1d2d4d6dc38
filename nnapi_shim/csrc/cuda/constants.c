#include "nnapi_shim/csrc/cuda/constants.h"

#include <stdlib.h>

#include "kernels_c/kernel.h"

enum { BUCKETS = 1024 };

// Under the GPU's lock.
typedef struct on_gpu {
  shim_blob_companion companion;
  struct on_gpu* next;
  shim_digest digest;
  size_t blobs;
  void* memory;
  cu_module* module;
  uint32_t shared_bytes;  // The most that the module's kernel has been allowed.
} on_gpu;

static on_gpu* buckets[BUCKETS];

// The link to the constant with this digest, or the last of its bucket.
static on_gpu** find(shim_digest digest) {
  on_gpu** link = &buckets[digest.words[0] % BUCKETS];
  while (*link != NULL && !shim_digest_equals((*link)->digest, digest)) link = &(*link)->next;
  return link;
}

// A forked child cannot enter, and leaves its parent's constants alone.
static void release(shim_blob_companion* companion) {
  on_gpu* constant = (on_gpu*)companion;
  if (shim_gpu_enter() != CU_SUCCESS) return;
  shim_gpu_lock();
  const bool is_last = --constant->blobs == 0;
  if (is_last) *find(constant->digest) = constant->next;
  shim_gpu_unlock();
  if (is_last && constant->memory != NULL) cu.cuMemFree_v2(constant->memory);
  if (is_last && constant->module != NULL) cu.cuModuleUnload(constant->module);
  if (is_last) free(constant);
  shim_gpu_leave();
}

static on_gpu* companion_of(shim_blob* blob) {
  shim_blob_companion** slot = shim_blob_companion_slot(blob);
  if (*slot != NULL) return (on_gpu*)*slot;
  const shim_digest digest = shim_blob_digest(blob);
  on_gpu** link = find(digest);
  if (*link == NULL) {
    if ((*link = malloc(sizeof **link)) == NULL) return NULL;
    **link = (on_gpu){.companion = {release}, .digest = digest};
  }
  (*link)->blobs++;
  *slot = &(*link)->companion;
  return *link;
}

static cu_result upload(shim_blob* blob, void** memory) {
  on_gpu* constant = companion_of(blob);
  if (constant == NULL) return CU_OUT_OF_MEMORY;
  if (constant->memory == NULL) {
    const size_t size = shim_blob_size(blob);
    CU_TRY(shim_gpu_allocate(memory, size));
    const cu_result result = shim_gpu_copy(*memory, shim_blob_data(blob), size);
    if (result != CU_SUCCESS) {
      cu.cuMemFree_v2(*memory);
      return result;
    }
    constant->memory = *memory;
  }
  *memory = constant->memory;
  return CU_SUCCESS;
}

cu_result shim_gpu_weights(shim_blob* blob, void** memory) {
  shim_gpu_lock();
  const cu_result result = upload(blob, memory);
  shim_gpu_unlock();
  return result;
}

// A multiprocessor must fall idle to divide its memory anew between cache and shared memory, so two
// kernels overlap only if they divide it alike. All that can do so at no loss ask for halves.
static cu_result ask_for_halves(cu_function* function, const shim_gpu_launch* launch) {
  int static_bytes;
  CU_TRY(cu.cuFuncGetAttribute(&static_bytes, CU_FUNCTION_STATIC_SHARED_BYTES, function));
  const shim_gpu* gpu = &shim_the_gpu;
  const int64_t room = nk_min(gpu->resident_blocks, gpu->resident_threads / launch->threads);
  const int64_t resident = nk_min(nk_ceil_div(launch->blocks, gpu->multiprocessors), room);
  const int64_t block_bytes = static_bytes + launch->shared_bytes + gpu->reserved_shared_bytes;
  if (resident * block_bytes > gpu->shared_bytes / 2) return CU_SUCCESS;
  return cu.cuFuncSetAttribute(function, CU_FUNCTION_SHARED_PERCENT, 50);
}

static cu_result load(shim_blob* cubin, const char* entry, const shim_gpu_launch* launch,
                      cu_function** function) {
  on_gpu* constant = companion_of(cubin);
  if (constant == NULL) return CU_OUT_OF_MEMORY;
  if (constant->module == NULL) {
    cu_module* module;
    CU_TRY(cu.cuModuleLoadData(&module, shim_blob_data(cubin)));
    constant->module = module;
  }
  CU_TRY(cu.cuModuleGetFunction(function, constant->module, entry));
  if (launch->shared_bytes > constant->shared_bytes) {
    CU_TRY(cu.cuFuncSetAttribute(*function, CU_FUNCTION_MAX_SHARED_BYTES, launch->shared_bytes));
    constant->shared_bytes = launch->shared_bytes;
  }
  return shim_gpu_overlaps_kernels() ? ask_for_halves(*function, launch) : CU_SUCCESS;
}

cu_result shim_gpu_kernel(shim_blob* cubin, const char* entry, const shim_gpu_launch* launch,
                          cu_function** function) {
  shim_gpu_lock();
  const cu_result result = load(cubin, entry, launch, function);
  shim_gpu_unlock();
  return result;
}
