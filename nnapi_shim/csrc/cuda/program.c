#include "nnapi_shim/csrc/cuda/program.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "kernels_c/kernel.h"
#include "nnapi_shim/csrc/cuda/workspace.h"

// Runs beyond this many at once make and free their own workspaces.
enum { KEPT_WORKSPACES = 32 };

struct shim_gpu_program {
  shim_gpu_tables tables;
  bool wants_pool;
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

static uint32_t transfer_count(const shim_gpu_program* program) {
  return program->tables.header->upload_count + program->tables.header->download_count;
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
  for (uint32_t i = 0; i < transfer_count(program); i++) {
    program->wants_pool |= program->tables.transfers[i].size >= 4 * SHIM_GPU_PIECE_BYTES;
  }
  CU_TRY(shim_gpu_enter());
  shim_gpu_workspace* workspace;
  const cu_result result = borrow_workspace(program, &workspace);
  if (result == CU_SUCCESS) return_workspace(program, workspace);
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

bool shim_gpu_program_wants_pool(const shim_gpu_program* program) { return program->wants_pool; }

// The earliest fault that a kernel has reported. It clears them all for the next run.
static shim_run_result take_fault(const shim_gpu_workspace* workspace) {
  const shim_gpu_tables* tables = workspace->tables;
  shim_run_result result = {.status = SHIM_RUN_OK};
  for (uint32_t i = tables->header->status_count; i-- > 0;) {
    int32_t* word = (int32_t*)(workspace->pinned + tables->statuses[i].pinned);
    if (*word == NK_STATUS_OK) continue;
    result = (shim_run_result){SHIM_RUN_FAILED, tables->text + tables->statuses[i].label,
                               nk_status_text(*word)};
    *word = NK_STATUS_OK;
  }
  return result;
}

static shim_graph_kind graph_for(const shim_gpu_program* program, const shim_gpu_request* request) {
  for (uint32_t i = 0; i < transfer_count(program); i++) {
    if (request->operand(request->context, i).is_on_gpu) return SHIM_GRAPH_BODY;
  }
  return SHIM_GRAPH_WHOLE;
}

static shim_run_result run(shim_gpu_program* program, const shim_gpu_request* request) {
  shim_gpu_workspace* workspace;
  cu_result result = borrow_workspace(program, &workspace);
  if (result != CU_SUCCESS) return shim_gpu_result(result);
  const shim_graph_kind kind = graph_for(program, request);
  result = (request->times != NULL ? shim_gpu_workspace_profile : shim_gpu_workspace_run)(
      workspace, kind, request);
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
