// Runs a plan section by section, and times each.
#include <stdlib.h>

#include "kernels_c/clock.h"
#include "nnapi_shim/csrc/runtime/interpreter.h"

static void run_sections(shim_run* run, shim_section_time* times) {
  const shim_plan* plan = run->plan;
  const uint32_t count = plan->header->section_count;
  const shim_section* sections =
      (const shim_section*)((const char*)plan->header + plan->header->sections);
  for (uint32_t i = 0; i < count; i++) {
    times[i] =
        (shim_section_time){.operations = (const uint32_t*)(plan->params + sections[i].operations),
                            .operation_count = sections[i].operation_count,
                            .kernels = plan->text + sections[i].kernels,
                            .work = sections[i].work};
  }
  const shim_step* step = plan->steps;
  for (uint32_t i = 0; i < count; step += sections[i++].step_count) {
    if (sections[i].step_count == 0) continue;
    if (sections[i].step_count == 1 && step->kind == SHIM_STEP_GPU) {
      if (!shim_run_on_gpu(run, step, &times[i])) return;
      continue;
    }
    times[i].start_ns = nk_now_ns();
    if (!shim_run_steps(run, step, sections[i].step_count)) return;
    times[i].end_ns = nk_now_ns();
  }
}

shim_run_result shim_plan_profile(const shim_plan* plan, shim_workspaces* workspaces,
                                  const shim_run_request* request, shim_observer observer) {
  const uint32_t count = plan->header->section_count;
  shim_section_time* times = calloc(count + 1, sizeof *times);
  if (times == NULL) {
    return (shim_run_result){SHIM_RUN_OUT_OF_MEMORY, "the plan", "no memory for its profile"};
  }
  shim_run run;
  if (shim_run_begin(&run, plan, workspaces, request)) {
    run_sections(&run, times);
    shim_run_end(&run);
  }
  if (run.result.status == SHIM_RUN_OK) observer(times, count);
  free(times);
  return run.result;
}
