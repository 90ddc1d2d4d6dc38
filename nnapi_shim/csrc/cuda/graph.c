// Builds a workspace's CUDA graphs. They are made node by node: capturing a stream would make some
// calls of the host's other threads fail.
#include <stdlib.h>

#include "nnapi_shim/csrc/cuda/constants.h"
#include "nnapi_shim/csrc/cuda/workspace.h"

// A graph in which each node follows the one before.
typedef struct {
  shim_gpu_workspace* workspace;
  void* const* stand_ins;
  cu_graph* graph;
  cu_node* last;
  bool last_is_kernel;
} chain;

// Over a programmatic edge, a kernel starts and fetches its weights while the last one still runs.
static cu_result append(chain* to, cu_node* node, bool is_kernel) {
  const bool overlaps = is_kernel && to->last_is_kernel && shim_gpu_overlaps_kernels();
  const uint8_t manner = overlaps ? CU_PROGRAMMATIC : 0;
  const cu_edge edge = {.from_port = manner, .type = manner};
  if (to->last != NULL) CU_TRY(cu.cuGraphAddDependencies_v2(to->graph, &to->last, &node, &edge, 1));
  to->last = node;
  to->last_is_kernel = is_kernel;
  return CU_SUCCESS;
}

static cu_result append_launch(chain* to, const shim_gpu_launch* launch) {
  const shim_gpu_tables* tables = to->workspace->tables;
  void *values[SHIM_GPU_MAX_ARGS], *arguments[SHIM_GPU_MAX_ARGS + 1] = {NULL};
  for (uint32_t i = 0; i < launch->ref_count; i++) {
    CU_TRY(shim_gpu_workspace_resolve(to->workspace, to->stand_ins,
                                      &tables->refs[launch->first_ref + i], &values[i]));
    arguments[i] = &values[i];
  }
  cu_kernel_node kernel = {.grid = {launch->blocks, 1, 1},
                           .block = {launch->threads, 1, 1},
                           .shared_bytes = launch->shared_bytes,
                           .arguments = arguments};
  CU_TRY(shim_gpu_kernel(tables->constants[launch->cubin], tables->text + launch->entry, launch,
                         &kernel.function));
  cu_node* node;
  CU_TRY(cu.cuGraphAddKernelNode_v2(&node, to->graph, NULL, 0, &kernel));
  if (launch->cluster_blocks > 1) {
    const cu_node_attribute cluster = {{launch->cluster_blocks, 1, 1}};
    CU_TRY(cu.cuGraphKernelNodeSetAttribute(node, CU_NODE_CLUSTER, &cluster));
  }
  return append(to, node, true);
}

static cu_result append_launches(chain* to, uint32_t begin, uint32_t end) {
  for (uint32_t i = begin; i < end; i++)
    CU_TRY(append_launch(to, &to->workspace->tables->launches[i]));
  return CU_SUCCESS;
}

static cu_result append_event(chain* to, uint32_t bound) {
  shim_gpu_workspace* workspace = to->workspace;
  if (workspace->events == NULL) {
    workspace->events =
        calloc(workspace->tables->header->section_count + 1, sizeof *workspace->events);
    if (workspace->events == NULL) return CU_OUT_OF_MEMORY;
  }
  if (workspace->events[bound] == NULL) CU_TRY(cu.cuEventCreate(&workspace->events[bound], 0));
  cu_node* node;
  CU_TRY(cu.cuGraphAddEventRecordNode(&node, to->graph, NULL, 0, workspace->events[bound]));
  return append(to, node, false);
}

// The launches that make the transfers from `begin` to `end`.
static cu_result append_moves(chain* to, const shim_gpu_route* routes, uint32_t begin,
                              uint32_t end) {
  const shim_gpu_tables* tables = to->workspace->tables;
  int32_t last = -1;
  for (uint32_t i = begin; i < end; i++) {
    if (routes[i].way != SHIM_WAY_BY_LAUNCH || tables->transfers[i].launch == last) continue;
    CU_TRY(append_launch(to, &tables->launches[last = tables->transfers[i].launch]));
  }
  return CU_SUCCESS;
}

static cu_result fill(chain* to, const shim_gpu_graph* graph) {
  const shim_gpu_tables* tables = to->workspace->tables;
  const uint32_t *bounds = tables->bounds, sections = tables->header->section_count;
  if (graph->kind == SHIM_GRAPH_RUN) {
    const uint32_t uploads = tables->header->upload_count;
    CU_TRY(append_moves(to, graph->routes, 0, uploads));
    CU_TRY(append_launches(to, bounds[0], bounds[sections]));
    return append_moves(to, graph->routes, uploads, shim_gpu_transfer_count(tables));
  }
  for (uint32_t i = 0; i < sections; i++) {
    if (i == 0 || graph->kind == SHIM_GRAPH_SECTIONS) CU_TRY(append_event(to, i));
    CU_TRY(append_launches(to, bounds[i], bounds[i + 1]));
  }
  return append_event(to, sections);
}

cu_result shim_gpu_workspace_instantiate(shim_gpu_workspace* workspace, void* const* stand_ins,
                                         shim_gpu_graph* graph) {
  chain nodes = {.workspace = workspace, .stand_ins = stand_ins};
  CU_TRY(cu.cuGraphCreate(&nodes.graph, 0));
  cu_result result = fill(&nodes, graph);
  if (result == CU_SUCCESS) {
    result = cu.cuGraphInstantiateWithFlags(&graph->executable, nodes.graph, 0);
  }
  cu.cuGraphDestroy(nodes.graph);
  return result;
}
