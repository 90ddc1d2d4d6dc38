#include "nnapi_shim/csrc/cuda/workspace.h"

#include <stdlib.h>
#include <string.h>

#include "nnapi_shim/csrc/cuda/constants.h"

static cu_result need_pinned(shim_gpu_workspace* workspace, uint32_t block) {
  if (workspace->pinned[block] != NULL) return CU_SUCCESS;
  const size_t size = workspace->tables->header->pinned_sizes[block];
  void* memory;
  CU_TRY(cu.cuMemAllocHost_v2(&memory, size > 0 ? size : 1));
  workspace->pinned[block] = memset(memory, 0, size);
  return CU_SUCCESS;
}

static cu_result need_memory(void** member, size_t size) {
  void* memory = *member;
  if (memory == NULL) CU_TRY(shim_gpu_allocate(&memory, size));
  *member = memory;
  return CU_SUCCESS;
}

static cu_result allocate_members(shim_gpu_workspace* workspace) {
  const shim_gpu_tables* tables = workspace->tables;
  workspace->operands = calloc(shim_gpu_transfer_count(tables) + 1, sizeof *workspace->operands);
  if (workspace->operands == NULL) return CU_OUT_OF_MEMORY;
  cu_stream* stream;
  CU_TRY(cu.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  workspace->stream = stream;
  if (tables->header->scratch_size > 0) {
    CU_TRY(need_memory(&workspace->scratch, tables->header->scratch_size));
    CU_TRY(cu.cuMemsetD8Async(workspace->scratch, 0, tables->header->scratch_size, stream));
  }
  return need_pinned(workspace, 0);
}

cu_result shim_gpu_workspace_create(const shim_gpu_tables* tables, shim_gpu_workspace** created) {
  shim_gpu_workspace* workspace =
      calloc(1, sizeof *workspace + tables->header->allocation_count * sizeof(void*));
  if (workspace == NULL) return CU_OUT_OF_MEMORY;
  workspace->tables = tables;
  const cu_result result = allocate_members(workspace);
  if (result == CU_SUCCESS) {
    *created = workspace;
  } else {
    shim_gpu_workspace_free(workspace);
  }
  return result;
}

void shim_gpu_workspace_free(shim_gpu_workspace* workspace) {
  const shim_gpu_header* header = workspace->tables->header;
  shim_gpu_graphs_free(workspace->graphs);
  for (uint32_t i = 0; workspace->events != NULL && i <= header->section_count; i++) {
    if (workspace->events[i] != NULL) cu.cuEventDestroy_v2(workspace->events[i]);
  }
  for (uint32_t i = 0; i < header->allocation_count; i++) {
    if (workspace->allocations[i] != NULL) cu.cuMemFree_v2(workspace->allocations[i]);
  }
  if (workspace->scratch != NULL) cu.cuMemFree_v2(workspace->scratch);
  for (int i = 0; i < SHIM_GPU_PINNED_BLOCKS; i++) {
    if (workspace->pinned[i] != NULL) cu.cuMemFreeHost(workspace->pinned[i]);
  }
  if (workspace->stream != NULL) cu.cuStreamDestroy_v2(workspace->stream);
  free(workspace->events);
  free(workspace->operands);
  free(workspace);
}

cu_result shim_gpu_workspace_resolve(shim_gpu_workspace* workspace, void* const* stand_ins,
                                     const shim_ref* ref, void** address) {
  const shim_gpu_tables* tables = workspace->tables;
  void* base = NULL;
  if (ref->space == SHIM_SPACE_ARENA && (base = stand_ins[ref->index]) == NULL) {
    CU_TRY(need_memory(&workspace->allocations[ref->index], tables->allocations[ref->index]));
    base = workspace->allocations[ref->index];
  } else if (ref->space == SHIM_SPACE_PINNED) {
    CU_TRY(need_pinned(workspace, ref->index));
    base = workspace->pinned[ref->index];
  } else if (ref->space == SHIM_SPACE_SCRATCH) {
    base = workspace->scratch;
  } else if (ref->space == SHIM_SPACE_CONSTANT) {
    CU_TRY(shim_gpu_weights(tables->constants[ref->index], &base));
  }
  *address = (void*)((uintptr_t)base + (uintptr_t)ref->offset);
  return CU_SUCCESS;
}
