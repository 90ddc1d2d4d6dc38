// What one run of a program has to itself: a stream, memory, and graphs that point into that
// memory. Call these between shim_gpu_enter and shim_gpu_leave.
#ifndef SHIM_CUDA_WORKSPACE_H
#define SHIM_CUDA_WORKSPACE_H

#include "nnapi_shim/csrc/cuda/driver.h"
#include "nnapi_shim/csrc/cuda/program.h"

// A program's image, with its kernels and weights found on the GPU.
typedef struct {
  const shim_gpu_header* header;
  const uint64_t* allocations;
  const shim_gpu_transfer* transfers;
  const shim_gpu_launch* launches;
  const shim_gpu_status* statuses;
  const uint32_t* bounds;
  const shim_ref* refs;
  const char* text;
  shim_blob* const* constants;
} shim_gpu_tables;

static inline uint32_t shim_gpu_transfer_count(const shim_gpu_tables* tables) {
  return tables->header->upload_count + tables->header->download_count;
}

typedef enum {
  SHIM_GRAPH_RUN,
  // These two only take times. They have the body alone, and write none of the caller's tensors.
  SHIM_GRAPH_SPAN,      // Between the first and the last event.
  SHIM_GRAPH_SECTIONS,  // With an event at each bound.
} shim_graph_kind;

// How a transfer is made.
typedef struct {
  enum {
    SHIM_WAY_BY_LAUNCH,  // From or to the host, as is the next.
    SHIM_WAY_BY_ENGINE,
    SHIM_WAY_WITHIN_GPU,
    SHIM_WAY_IN_PLACE,
  } way;
  void *place, *pinned;
} shim_gpu_route;

// A graph serves the runs whose operands lie as those did for which it was made.
typedef struct shim_gpu_graph {
  struct shim_gpu_graph* older;
  shim_graph_kind kind;
  cu_executable* executable;
  shim_gpu_route routes[];
} shim_gpu_graph;

// Memory, graphs and events are made when they are first needed.
typedef struct {
  const shim_gpu_tables* tables;
  cu_stream* stream;
  shim_gpu_operand* operands;  // Of the present run, for each transfer.
  shim_gpu_graph* graphs;      // The one that was used last comes first.
  cu_event** events;           // One for each bound.
  void *pinned[SHIM_GPU_PINNED_BLOCKS], *scratch, *allocations[];
} shim_gpu_workspace;

cu_result shim_gpu_workspace_create(const shim_gpu_tables* tables, shim_gpu_workspace** workspace);
void shim_gpu_workspace_free(shim_gpu_workspace* workspace);

// `stand_ins` has NULL for each allocation, or the caller's tensor that takes its place.
cu_result shim_gpu_workspace_resolve(shim_gpu_workspace* workspace, void* const* stand_ins,
                                     const shim_ref* ref, void** address);

// routes.c: finds or makes the graph for the workspace's operands.
cu_result shim_gpu_workspace_graph(shim_gpu_workspace* workspace, shim_graph_kind kind,
                                   const shim_gpu_graph** graph);
void shim_gpu_graphs_free(shim_gpu_graph* newest);

// graph.c: makes the executable, once the routes are known.
cu_result shim_gpu_workspace_instantiate(shim_gpu_workspace* workspace, void* const* stand_ins,
                                         shim_gpu_graph* graph);

// transfer.c: the uploads, a graph and the downloads. The stream is idle afterwards, come what may.
cu_result shim_gpu_workspace_run(shim_gpu_workspace* workspace, shim_graph_kind kind,
                                 const shim_gpu_request* request);

// profile.c: a run that also fills the request's times.
cu_result shim_gpu_workspace_profile(shim_gpu_workspace* workspace,
                                     const shim_gpu_request* request);

#endif
