#include "nnapi_shim/csrc/cuda/program.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "kernels_c/kernel.h"
#include "nnapi_shim/csrc/cuda/constants.h"
#include "nnapi_shim/csrc/cuda/workspace.h"

// Runs beyond this many at once make and free their own workspaces.
enum { KEPT_WORKSPACES = 32 };

struct shim_gpu_program {
  shim_gpu_tables tables;
  shim_gpu_workspace* _Atomic idle[KEPT_WORKSPACES];
};

static cu_result borrow_workspace(shim_gpu_program* program, shim_gpu_workspace** workspace) {
  for (int i = 0; i < KEPT_WORKSPACES; i++) {
    if ((*workspace = atomic_exchange(&program->idle[i], NULL)) != NULL) return CU_SUCCESS;
  }
  return shim_gpu_workspace_create(&program->tables, workspace);
}

static void return_workspace(shim_gpu_program* program, shim_gpu_workspace* workspace) {
  for (int i = 0; i < KEPT_WORKSPACES; i++) {
    shim_gpu_workspace* empty = NULL;
    if (atomic_compare_exchange_strong(&program->idle[i], &empty, workspace)) return;
  }
  shim_gpu_workspace_free(workspace);
}

static cu_result load_constants(const shim_gpu_tables* tables) {
  for (uint32_t i = 0; i < tables->header->launch_count; i++) {
    const shim_gpu_launch* launch = &tables->launches[i];
    cu_function* function;
    CU_TRY(shim_gpu_kernel(tables->constants[launch->cubin], tables->text + launch->entry, launch,
                           &function));
    for (uint32_t k = 0; k < launch->ref_count; k++) {
      const shim_ref* ref = &tables->refs[launch->first_ref + k];
      void* memory;
      if (ref->space != SHIM_SPACE_CONSTANT) continue;
      CU_TRY(shim_gpu_weights(tables->constants[ref->index], &memory));
    }
  }
  return CU_SUCCESS;
}

// Makes the graph for tensors on the host, unless some are likely to stay on the GPU.
static cu_result prepare(shim_gpu_workspace* workspace) {
  const shim_gpu_graph* graph;
  if (workspace->tables->header->pinned_sizes[1] > 0) return load_constants(workspace->tables);
  return shim_gpu_workspace_graph(workspace, SHIM_GRAPH_RUN, &graph);
}

static cu_result load(shim_gpu_program* program, const shim_gpu_header* header,
                      shim_blob* const* constants) {
  const char* base = (const char*)header;
  program->tables = (shim_gpu_tables){header,
                                      (const uint64_t*)(base + header->allocations),
                                      (const shim_gpu_transfer*)(base + header->transfers),
                                      (const shim_gpu_launch*)(base + header->launches),
                                      (const shim_gpu_status*)(base + header->statuses),
                                      (const uint32_t*)(base + header->bounds),
                                      (const shim_ref*)(base + header->refs),
                                      base + header->text,
                                      constants};
  CU_TRY(shim_gpu_enter());
  shim_gpu_workspace* workspace;
  cu_result result = borrow_workspace(program, &workspace);
  if (result == CU_SUCCESS) {
    result = prepare(workspace);
    return_workspace(program, workspace);
  }
  shim_gpu_leave();
  return result;
}

shim_run_result shim_gpu_program_load(const shim_gpu_header* image, shim_blob* const* constants,
                                      shim_gpu_program** program) {
  *program = calloc(1, sizeof **program);
  return shim_gpu_result(*program == NULL ? CU_OUT_OF_MEMORY : load(*program, image, constants));
}

// A forked child cannot enter, and leaves its parent's workspaces alone.
void shim_gpu_program_free(shim_gpu_program* program) {
  if (program != NULL && shim_gpu_enter() == CU_SUCCESS) {
    for (int i = 0; i < KEPT_WORKSPACES; i++) {
      if (program->idle[i] != NULL) shim_gpu_workspace_free(program->idle[i]);
    }
    shim_gpu_leave();
  }
  free(program);
}

// The earliest fault that a kernel has reported. It clears them all for the next run.
static shim_run_result take_fault(const shim_gpu_workspace* workspace) {
  const shim_gpu_tables* tables = workspace->tables;
  shim_run_result result = {.status = SHIM_RUN_OK};
  for (uint32_t i = tables->header->status_count; i-- > 0;) {
    int32_t* word = (int32_t*)((char*)workspace->pinned[0] + tables->statuses[i].pinned);
    if (*word == NK_STATUS_OK) continue;
    result = (shim_run_result){SHIM_RUN_FAILED, tables->text + tables->statuses[i].label,
                               nk_status_text(*word)};
    *word = NK_STATUS_OK;
  }
  return result;
}

static shim_run_result run(shim_gpu_program* program, const shim_gpu_request* request) {
  shim_gpu_workspace* workspace;
  cu_result result = borrow_workspace(program, &workspace);
  if (result != CU_SUCCESS) return shim_gpu_result(result);
  for (uint32_t i = 0; i < shim_gpu_transfer_count(&program->tables); i++) {
    workspace->operands[i] = request->operand(request->context, i);
  }
  result = request->times != NULL ? shim_gpu_workspace_profile(workspace, request)
                                  : shim_gpu_workspace_run(workspace, SHIM_GRAPH_RUN, request);
  const shim_run_result fault = take_fault(workspace);
  return_workspace(program, workspace);
  return result != CU_SUCCESS ? shim_gpu_result(result) : fault;
}

shim_run_result shim_gpu_program_run(shim_gpu_program* program, const shim_gpu_request* request) {
  const cu_result entered = shim_gpu_enter();
  if (entered != CU_SUCCESS) return shim_gpu_result(entered);
  const shim_run_result result = run(program, request);
  shim_gpu_leave();
  return result;
}
