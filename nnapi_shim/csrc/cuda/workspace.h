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

typedef enum {
  SHIM_GRAPH_WHOLE,     // Every launch.
  SHIM_GRAPH_BODY,      // Without those that move tensors to and from the pinned block.
  SHIM_GRAPH_SPAN,      // The body, between the first and the last event.
  SHIM_GRAPH_SECTIONS,  // The body, with an event at each bound.
  SHIM_GRAPH_KINDS,
} shim_graph_kind;

typedef struct {
  const shim_gpu_tables* tables;
  cu_stream* stream;
  char* pinned;
  cu_executable* graphs[SHIM_GRAPH_KINDS];  // Each is made when it is first needed,
  cu_event** events;                        // and so are these, one for each bound.
  void* allocations[];
} shim_gpu_workspace;

cu_result shim_gpu_workspace_create(const shim_gpu_tables* tables, shim_gpu_workspace** workspace);
void shim_gpu_workspace_free(shim_gpu_workspace* workspace);

cu_result shim_gpu_workspace_resolve(const shim_gpu_workspace* workspace, const shim_ref* ref,
                                     void** address);

// graph.c: makes the graph, unless the workspace has it.
cu_result shim_gpu_workspace_instantiate(shim_gpu_workspace* workspace, shim_graph_kind kind);

// transfer.c: the uploads, a graph and the downloads. The stream is idle afterwards, come what may.
cu_result shim_gpu_workspace_run(shim_gpu_workspace* workspace, shim_graph_kind kind,
                                 const shim_gpu_request* request);

// profile.c: a run that also fills the request's times.
cu_result shim_gpu_workspace_profile(shim_gpu_workspace* workspace, shim_graph_kind kind,
                                     const shim_gpu_request* request);

// Copies on the host are shared out in pieces of this size.
#define SHIM_GPU_PIECE_BYTES (64 << 10)

#endif
