#include "nnapi_shim/csrc/cuda/lane.h"

#include <stdlib.h>
#include <string.h>

#include "nnapi_shim/csrc/cuda/constants.h"

static cu_result equip(shim_lane* lane) {
  const shim_gpu_header* header = lane->tables->header;
  cu_stream* stream;
  CU_TRY(cu.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  lane->stream = stream;
  void* memory;
  CU_TRY(cu.cuMemAllocHost_v2(&memory, header->pinned_size));
  lane->pinned = memset(memory, 0, header->pinned_size);
  for (uint32_t i = 0; i < header->allocation_count; i++) {
    CU_TRY(shim_gpu_allocate(&memory, lane->tables->allocations[i]));
    lane->allocations[i] = memory;
  }
  return shim_lane_instantiate(lane, SHIM_GRAPH_WHOLE);
}

cu_result shim_lane_create(const shim_gpu_tables* tables, shim_lane** created) {
  shim_lane* lane = calloc(1, sizeof *lane + tables->header->allocation_count * sizeof(void*));
  if (lane == NULL) return CU_OUT_OF_MEMORY;
  lane->tables = tables;
  const cu_result result = equip(lane);
  if (result == CU_SUCCESS) {
    *created = lane;
  } else {
    shim_lane_free(lane);
  }
  return result;
}

void shim_lane_free(shim_lane* lane) {
  const shim_gpu_header* header = lane->tables->header;
  for (int kind = 0; kind < SHIM_GRAPH_KINDS; kind++) {
    if (lane->graphs[kind] != NULL) cu.cuGraphExecDestroy(lane->graphs[kind]);
  }
  for (uint32_t i = 0; lane->events != NULL && i <= header->section_count; i++) {
    if (lane->events[i] != NULL) cu.cuEventDestroy_v2(lane->events[i]);
  }
  for (uint32_t i = 0; i < header->allocation_count; i++) {
    if (lane->allocations[i] != NULL) cu.cuMemFree_v2(lane->allocations[i]);
  }
  if (lane->pinned != NULL) cu.cuMemFreeHost(lane->pinned);
  if (lane->stream != NULL) cu.cuStreamDestroy_v2(lane->stream);
  free(lane->events);
  free(lane);
}

cu_result shim_lane_resolve(const shim_lane* lane, const shim_ref* ref, void** address) {
  void* base = NULL;
  if (ref->space == SHIM_SPACE_ARENA) base = lane->allocations[ref->index];
  if (ref->space == SHIM_SPACE_PINNED) base = lane->pinned;
  if (ref->space == SHIM_SPACE_CONSTANT) {
    CU_TRY(shim_gpu_weights(lane->tables->constants[ref->index], &base));
  }
  *address = (void*)((uintptr_t)base + (uintptr_t)ref->offset);
  return CU_SUCCESS;
}
