// Decides how each tensor of a run reaches the kernels, and keeps a graph for each such choice.
#include <stdlib.h>

#include "nnapi_shim/csrc/cuda/workspace.h"

// Of a workspace. Each set of tensors that is updated in place has its own.
enum { KEPT_GRAPHS = 32 };

static bool is_in_place(const shim_gpu_workspace* workspace, shim_graph_kind kind, uint32_t i) {
  const int32_t twin = workspace->tables->transfers[i].twin;
  const shim_gpu_operand* operands = workspace->operands;
  return kind == SHIM_GRAPH_RUN && twin >= 0 && operands[i].is_on_gpu &&
         operands[i].data == operands[twin].data &&
         (uintptr_t)operands[i].data % SHIM_GPU_VECTOR_BYTES == 0;
}

static bool serves(const shim_gpu_graph* graph, const shim_gpu_workspace* workspace,
                   shim_graph_kind kind) {
  if (graph->kind != kind) return false;
  for (uint32_t i = 0; i < shim_gpu_transfer_count(workspace->tables); i++) {
    const shim_gpu_route* route = &graph->routes[i];
    const shim_gpu_operand* operand = &workspace->operands[i];
    const bool suits = is_in_place(workspace, kind, i)
                           ? route->way == SHIM_WAY_IN_PLACE && route->place == operand->data
                       : operand->is_on_gpu ? route->way == SHIM_WAY_WITHIN_GPU
                                            : route->way <= SHIM_WAY_BY_ENGINE;
    if (!suits) return false;
  }
  return true;
}

// A launch moves all of its tensors, which are consecutive, or is left out.
static bool may_launch(const shim_gpu_workspace* workspace, uint32_t i) {
  const shim_gpu_transfer* transfers = workspace->tables->transfers;
  const int32_t launch = transfers[i].launch;
  if (launch < 0) return false;
  while (i > 0 && transfers[i - 1].launch == launch) i--;
  for (; i < shim_gpu_transfer_count(workspace->tables) && transfers[i].launch == launch; i++) {
    if (workspace->operands[i].is_on_gpu) return false;
  }
  return true;
}

static cu_result build(shim_gpu_workspace* workspace, void** stand_ins, shim_gpu_graph* graph) {
  const shim_gpu_tables* tables = workspace->tables;
  for (uint32_t i = 0; i < shim_gpu_transfer_count(tables); i++) {
    const shim_gpu_transfer* transfer = &tables->transfers[i];
    shim_gpu_route* route = &graph->routes[i];
    if (is_in_place(workspace, graph->kind, i)) {
      route->way = SHIM_WAY_IN_PLACE;
      stand_ins[transfer->place.index] = workspace->operands[i].data;
    } else if (workspace->operands[i].is_on_gpu) {
      route->way = SHIM_WAY_WITHIN_GPU;
    } else {
      const bool by_launch = graph->kind == SHIM_GRAPH_RUN && may_launch(workspace, i);
      route->way = by_launch ? SHIM_WAY_BY_LAUNCH : SHIM_WAY_BY_ENGINE;
      CU_TRY(shim_gpu_workspace_resolve(workspace, stand_ins, &transfer->pinned, &route->pinned));
    }
    // The uploads come first, so every stand-in is known before it is needed.
    CU_TRY(shim_gpu_workspace_resolve(workspace, stand_ins, &transfer->place, &route->place));
  }
  return shim_gpu_workspace_instantiate(workspace, stand_ins, graph);
}

static cu_result create(shim_gpu_workspace* workspace, shim_graph_kind kind,
                        shim_gpu_graph** created) {
  const shim_gpu_tables* tables = workspace->tables;
  shim_gpu_graph* graph =
      calloc(1, sizeof *graph + shim_gpu_transfer_count(tables) * sizeof(shim_gpu_route));
  void** stand_ins = calloc(tables->header->allocation_count + 1, sizeof *stand_ins);
  cu_result result = CU_OUT_OF_MEMORY;
  if (graph != NULL && stand_ins != NULL) {
    graph->kind = kind;
    result = build(workspace, stand_ins, graph);
  }
  free(stand_ins);
  if (result != CU_SUCCESS) free(graph);
  *created = result == CU_SUCCESS ? graph : NULL;
  return result;
}

cu_result shim_gpu_workspace_graph(shim_gpu_workspace* workspace, shim_graph_kind kind,
                                   const shim_gpu_graph** found) {
  shim_gpu_graph **link = &workspace->graphs, *graph;
  for (int age = 1; *link != NULL && !serves(*link, workspace, kind); age++) {
    if (age < KEPT_GRAPHS) {
      link = &(*link)->older;
    } else {
      shim_gpu_graphs_free(*link);
      *link = NULL;
    }
  }
  if ((graph = *link) != NULL) {
    *link = graph->older;
  } else {
    CU_TRY(create(workspace, kind, &graph));
  }
  graph->older = workspace->graphs;
  *found = workspace->graphs = graph;
  return CU_SUCCESS;
}

void shim_gpu_graphs_free(shim_gpu_graph* newest) {
  for (shim_gpu_graph* older; newest != NULL; newest = older) {
    older = newest->older;
    cu.cuGraphExecDestroy(newest->executable);
    free(newest);
  }
}
