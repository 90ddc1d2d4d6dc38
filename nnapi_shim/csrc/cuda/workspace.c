#include "nnapi_shim/csrc/cuda/workspace.h"

#include <stdlib.h>
#include <string.h>

#include "nnapi_shim/csrc/cuda/constants.h"

static cu_result allocate_members(shim_gpu_workspace* workspace) {
  const shim_gpu_header* header = workspace->tables->header;
  cu_stream* stream;
  CU_TRY(cu.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  workspace->stream = stream;
  void* memory;
  CU_TRY(cu.cuMemAllocHost_v2(&memory, header->pinned_size));
  workspace->pinned = memset(memory, 0, header->pinned_size);
  for (uint32_t i = 0; i < header->allocation_count; i++) {
    CU_TRY(shim_gpu_allocate(&memory, workspace->tables->allocations[i]));
    workspace->allocations[i] = memory;
  }
  return shim_gpu_workspace_instantiate(workspace, SHIM_GRAPH_WHOLE);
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
  for (int kind = 0; kind < SHIM_GRAPH_KINDS; kind++) {
    if (workspace->graphs[kind] != NULL) cu.cuGraphExecDestroy(workspace->graphs[kind]);
  }
  for (uint32_t i = 0; workspace->events != NULL && i <= header->section_count; i++) {
    if (workspace->events[i] != NULL) cu.cuEventDestroy_v2(workspace->events[i]);
  }
  for (uint32_t i = 0; i < header->allocation_count; i++) {
    if (workspace->allocations[i] != NULL) cu.cuMemFree_v2(workspace->allocations[i]);
  }
  if (workspace->pinned != NULL) cu.cuMemFreeHost(workspace->pinned);
  if (workspace->stream != NULL) cu.cuStreamDestroy_v2(workspace->stream);
  free(workspace->events);
  free(workspace);
}

cu_result shim_gpu_workspace_resolve(const shim_gpu_workspace* workspace, const shim_ref* ref,
                                     void** address) {
  void* base = NULL;
  if (ref->space == SHIM_SPACE_ARENA) base = workspace->allocations[ref->index];
  if (ref->space == SHIM_SPACE_PINNED) base = workspace->pinned;
  if (ref->space == SHIM_SPACE_CONSTANT) {
    CU_TRY(shim_gpu_weights(workspace->tables->constants[ref->index], &base));
  }
  *address = (void*)((uintptr_t)base + (uintptr_t)ref->offset);
  return CU_SUCCESS;
}
