// Times a program's sections. An event between two kernels takes about as long as a small kernel,
// and keeps them from overlapping. So the events only apportion the time of a body that has none.
#include <math.h>

#include "kernels_c/clock.h"
#include "nnapi_shim/csrc/cuda/workspace.h"

// No section is cut to less than this share of what its events measured.
#define MIN_SHARE 0.1

static cu_result elapsed_ns(const shim_gpu_workspace* workspace, uint32_t from, uint32_t to,
                            double* ns) {
  float milliseconds;
  CU_TRY(cu.cuEventElapsedTime_v2(&milliseconds, workspace->events[from], workspace->events[to]));
  *ns = 1e6 * milliseconds;
  return CU_SUCCESS;
}

// Leaves each section's duration in its `end_ns`.
static cu_result time_sections(shim_gpu_workspace* workspace, const shim_gpu_request* request,
                               double span) {
  const uint32_t count = workspace->tables->header->section_count;
  shim_section_time* sections = request->times + 1;
  double with_events, measured, sum = 0;
  CU_TRY(shim_gpu_workspace_run(workspace, SHIM_GRAPH_SECTIONS, request));
  CU_TRY(elapsed_ns(workspace, 0, count, &with_events));
  for (uint32_t i = 0; i < count; i++) {
    CU_TRY(elapsed_ns(workspace, i, i + 1, &measured));
    sections[i].end_ns = 1 + fmax(measured - (with_events - span) / count, MIN_SHARE * measured);
    sum += sections[i].end_ns;
  }
  for (uint32_t i = 0; i < count; i++) sections[i].end_ns *= span / sum;
  return CU_SUCCESS;
}

// The launch and the wait cost about as much as moving this many bytes, half in each direction.
enum { LATENCY_BYTES = 64 << 10 };

static double uploads_share(const shim_gpu_workspace* workspace) {
  const shim_gpu_tables* tables = workspace->tables;
  double up = LATENCY_BYTES, down = LATENCY_BYTES;
  for (uint32_t i = 0; i < shim_gpu_transfer_count(tables); i++) {
    if (workspace->operands[i].is_on_gpu) continue;
    *(i < tables->header->upload_count ? &up : &down) += tables->transfers[i].size;
  }
  return up / (up + down);
}

cu_result shim_gpu_workspace_profile(shim_gpu_workspace* workspace,
                                     const shim_gpu_request* request) {
  const uint32_t count = workspace->tables->header->section_count;
  shim_section_time* times = request->times;
  double span;
  CU_TRY(shim_gpu_workspace_run(workspace, SHIM_GRAPH_SPAN, request));
  CU_TRY(elapsed_ns(workspace, 0, count, &span));
  CU_TRY(time_sections(workspace, request, span));

  // The timeline is that of a run like any other. What the body leaves of it is the transfers'.
  uint64_t now = nk_now_ns();
  CU_TRY(shim_gpu_workspace_run(workspace, SHIM_GRAPH_RUN, request));
  const double whole = nk_now_ns() - now, moving = fmax(whole - span, 0);
  for (uint32_t i = 1; span > whole && i <= count; i++) times[i].end_ns *= whole / span;
  times[0].end_ns = moving * uploads_share(workspace);
  times[count + 1].end_ns = moving - times[0].end_ns;
  for (uint32_t i = 0; i < count + 2; i++) {
    times[i].start_ns = now;
    now = times[i].end_ns += now;
  }
  return CU_SUCCESS;
}
