#include "nnapi_shim/csrc/plan.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "kernels_c/clock.h"
#include "kernels_c/float_mode.h"
#include "kernels_c/kernel.h"
#include "kernels_c/pool.h"
#include "nnapi_shim/csrc/cuda/program.h"

struct shim_plan {
  atomic_size_t references;
  shim_blob* image;
  const shim_plan_header* header;
  const shim_step* steps;
  const shim_tile* tiles;
  const shim_call* calls;
  const shim_ref* refs;
  const char* params;
  const char* text;
  nk_function* kernels;
  size_t constant_count;
  shim_blob** constants;
  void** constant_data;
  shim_gpu_program** programs;  // By step. NULL if none is a GPU step.
};

// Loading

static bool load_image(shim_plan* plan, const void* image, size_t size) {
  if ((plan->image = shim_blob_create(size)) == NULL) return false;
  const char* base = memcpy(shim_blob_data(plan->image), image, size);
  const shim_plan_header* header = plan->header = (const shim_plan_header*)base;
  plan->steps = (const shim_step*)(base + header->steps);
  plan->tiles = (const shim_tile*)(base + header->tiles);
  plan->calls = (const shim_call*)(base + header->calls);
  plan->refs = (const shim_ref*)(base + header->refs);
  plan->params = base + header->params;
  plan->text = base + header->text;
  return header->isa == nk_detect_isa(header->isa);
}

static bool find_kernels(shim_plan* plan) {
  const shim_plan_header* header = plan->header;
  const uint32_t* names = (const uint32_t*)((const char*)header + header->kernel_names);
  plan->kernels = calloc(header->kernel_count + 1, sizeof *plan->kernels);
  if (plan->kernels == NULL) return false;
  for (uint32_t i = 0; i < header->kernel_count; i++) {
    const nk_kernel* kernel = nk_find_kernel(plan->text + names[i], header->isa);
    if (kernel == NULL) return false;
    plan->kernels[i] = kernel->function;
  }
  return true;
}

static bool retain_constants(shim_plan* plan, shim_blob* const* constants, size_t count) {
  plan->constants = calloc(count + 1, sizeof *plan->constants);
  plan->constant_data = calloc(count + 1, sizeof *plan->constant_data);
  if (plan->constants == NULL || plan->constant_data == NULL) return false;
  for (size_t i = 0; i < count; i++) {
    shim_blob_retain(plan->constants[i] = constants[i]);
    plan->constant_data[i] = shim_blob_data(constants[i]);
  }
  plan->constant_count = count;
  return true;
}

shim_plan* shim_plan_load(const void* image, size_t size, shim_blob* const* constants,
                          size_t constant_count) {
  shim_plan* plan = calloc(1, sizeof *plan);
  if (plan == NULL) return NULL;
  atomic_init(&plan->references, 1);
  if (load_image(plan, image, size) && find_kernels(plan) &&
      retain_constants(plan, constants, constant_count)) {
    return plan;
  }
  shim_plan_release(plan);
  return NULL;
}

shim_run_result shim_plan_upload(shim_plan* plan) {
  const uint32_t count = plan->header->step_count;
  shim_run_result result = {.status = SHIM_RUN_OK};
  for (uint32_t i = 0; i < count && result.status == SHIM_RUN_OK; i++) {
    if (plan->steps[i].kind != SHIM_STEP_GPU) continue;
    if (plan->programs == NULL && (plan->programs = calloc(count, sizeof(void*))) == NULL) {
      return (shim_run_result){SHIM_RUN_OUT_OF_MEMORY, "the plan", "no memory for its steps"};
    }
    const shim_gpu_header* image = (const shim_gpu_header*)(plan->params + plan->steps[i].count);
    result = shim_gpu_program_load(image, plan->constants, &plan->programs[i]);
  }
  return result;
}

void shim_plan_retain(shim_plan* plan) { atomic_fetch_add(&plan->references, 1); }

void shim_plan_release(shim_plan* plan) {
  if (plan == NULL || atomic_fetch_sub(&plan->references, 1) > 1) return;
  for (uint32_t i = 0; plan->programs != NULL && i < plan->header->step_count; i++) {
    shim_gpu_program_free(plan->programs[i]);
  }
  free(plan->programs);
  for (size_t i = 0; i < plan->constant_count; i++) shim_blob_release(plan->constants[i]);
  free(plan->constant_data);
  free(plan->constants);
  free(plan->kernels);
  shim_blob_release(plan->image);
  free(plan);
}

bool shim_plan_keeps_on_gpu(const shim_plan* plan, shim_space space, uint32_t index) {
  const shim_ref* ports = (const shim_ref*)((const char*)plan->header + plan->header->gpu_ports);
  for (uint32_t i = 0; i < plan->header->gpu_port_count; i++) {
    if (ports[i].space == space && ports[i].index == index) return true;
  }
  return false;
}

// Running

typedef struct {
  const shim_plan* plan;
  const shim_run_request* request;
  void* workspace;  // The arena, then each thread's scratch.
  bool has_pool;
  const shim_tile* tiles;  // Of the current step.
  int64_t iteration;
  _Atomic nk_status kernel_status;
  shim_run_result result;
} run_state;

// The buffers of each space, as one thread sees them.
typedef struct {
  void* const* buffers[SHIM_SPACE_CONSTANT + 1];
  void* scratch;
  int64_t iteration;
} address_book;

static void open_book(address_book* book, const run_state* run, uint32_t thread) {
  static void* const nothing = NULL;
  const shim_plan_header* header = run->plan->header;
  *book = (address_book){
      .buffers =
          {
              [SHIM_SPACE_NONE] = &nothing,
              [SHIM_SPACE_ARENA] = &run->workspace,
              [SHIM_SPACE_SCRATCH] = &book->scratch,
              [SHIM_SPACE_INPUT] = (void* const*)run->request->inputs,
              [SHIM_SPACE_OUTPUT] = run->request->outputs,
              [SHIM_SPACE_CONSTANT] = run->plan->constant_data,
          },
      .scratch = (char*)run->workspace + header->arena_size + thread * header->scratch_size,
      .iteration = run->iteration,
  };
}

// Has no branch: in a small model, a call's arguments can cost as much as its kernel.
static void* resolve(const address_book* book, const shim_ref* ref) {
  const uintptr_t base = (uintptr_t)book->buffers[ref->space][ref->index];
  return (void*)(base + (uintptr_t)(ref->offset + book->iteration * ref->stride));
}

static void run_tile(void* context, uint32_t tile, uint32_t thread) {
  run_state* run = context;
  const shim_plan* plan = run->plan;
  address_book book;
  open_book(&book, run, thread);
  const shim_call* call = plan->calls + run->tiles[tile].first_call;
  for (const shim_call* end = call + run->tiles[tile].call_count; call < end; call++) {
    void* args[NK_MAX_ARGS];
    const shim_ref* refs = plan->refs + call->first_ref;
    for (uint32_t i = 0; i < call->ref_count; i++) args[i] = resolve(&book, &refs[i]);
    const nk_status status =
        plan->kernels[call->kernel](plan->params + call->params, args, &call->range);
    if (status != NK_STATUS_OK) {
      atomic_store(&run->kernel_status, status);
      return;
    }
  }
}

static bool fail(run_state* run, const shim_step* step, shim_run_status status, const char* cause) {
  run->result = (shim_run_result){status, run->plan->text + step->label, cause};
  return false;
}

static bool holds_pool(run_state* run) {
  const uint32_t threads = run->plan->header->threads;
  if (threads > 1 && !run->has_pool) run->has_pool = nk_pool_acquire(threads);
  return run->has_pool;
}

static bool is_in_time(run_state* run, const shim_step* step) {
  const uint64_t deadline_ns = run->request->deadline_ns;
  return deadline_ns == 0 || nk_now_ns() <= deadline_ns ||
         fail(run, step, SHIM_RUN_TIMED_OUT, "the execution ran past its deadline");
}

static bool run_tiles(run_state* run, const shim_step* step) {
  run->tiles = run->plan->tiles + step->first;
  if (step->count > 1 && holds_pool(run)) {
    nk_pool_run(run_tile, run, step->count);
  } else {
    for (uint32_t tile = 0; tile < step->count; tile++) run_tile(run, tile, 0);
  }
  const nk_status status = atomic_load(&run->kernel_status);
  return status == NK_STATUS_OK || fail(run, step, SHIM_RUN_FAILED, nk_status_text(status));
}

typedef struct {
  address_book book;
  const shim_ref* refs;
  const shim_run_request* request;
} gpu_operands;

static shim_gpu_operand find_operand(const void* context, uint32_t transfer) {
  const gpu_operands* operands = context;
  const shim_ref* ref = &operands->refs[transfer];
  void* const* on_gpu = ref->space == SHIM_SPACE_INPUT    ? operands->request->inputs_on_gpu
                        : ref->space == SHIM_SPACE_OUTPUT ? operands->request->outputs_on_gpu
                                                          : NULL;
  if (on_gpu != NULL && on_gpu[ref->index] != NULL) {
    return (shim_gpu_operand){(char*)on_gpu[ref->index] + ref->offset, true};
  }
  return (shim_gpu_operand){resolve(&operands->book, ref), false};
}

// A graph cannot be stopped, so a deadline that passes meanwhile is noticed at its end.
static bool run_on_gpu(run_state* run, const shim_step* step, shim_section_time* times) {
  shim_gpu_program* program = run->plan->programs[step - run->plan->steps];
  gpu_operands operands = {.refs = run->plan->refs + step->first, .request = run->request};
  open_book(&operands.book, run, 0);
  const bool has_pool = shim_gpu_program_wants_pool(program) && holds_pool(run);
  const shim_gpu_request request = {find_operand, &operands, has_pool, times};
  run->result = shim_gpu_program_run(program, &request);
  return run->result.status == SHIM_RUN_OK && is_in_time(run, step);
}

static bool run_steps(run_state* run, const shim_step* step, uint32_t count);

static bool run_body(run_state* run, const shim_step* step) {
  return run_steps(run, step + 1, step->body);
}

static bool run_other(run_state* run, const shim_step* step) {
  return run_steps(run, step + 1 + step->body, step->other);
}

static bool condition_holds(const run_state* run, const shim_step* step) {
  address_book book;
  open_book(&book, run, 0);
  return *(const uint8_t*)resolve(&book, &run->plan->refs[step->first]) != 0;
}

static bool run_repeat(run_state* run, const shim_step* step) {
  const int64_t outer_iteration = run->iteration;
  for (run->iteration = 0; run->iteration < step->count; run->iteration++) {
    if (!run_body(run, step)) return false;
  }
  run->iteration = outer_iteration;
  return true;
}

static bool run_while(run_state* run, const shim_step* step) {
  const uint64_t start = nk_now_ns();
  while (run_body(run, step)) {
    if (!condition_holds(run, step)) return true;
    if (nk_now_ns() - start > run->request->loop_timeout_ns) {
      return fail(run, step, SHIM_RUN_TIMED_OUT, "the loop ran past its timeout");
    }
    if (!run_other(run, step)) break;
  }
  return false;
}

static bool run_step(run_state* run, const shim_step* step) {
  switch (step->kind) {
    case SHIM_STEP_REPEAT:
      return run_repeat(run, step);
    case SHIM_STEP_IF:
      return condition_holds(run, step) ? run_body(run, step) : run_other(run, step);
    case SHIM_STEP_WHILE:
      return run_while(run, step);
    case SHIM_STEP_GPU:
      return run_on_gpu(run, step, NULL);
    default:
      return run_tiles(run, step);
  }
}

static bool run_steps(run_state* run, const shim_step* step, uint32_t count) {
  for (const shim_step* end = step + count; step < end; step += 1 + step->body + step->other) {
    if (!is_in_time(run, step) || !run_step(run, step)) return false;
  }
  return true;
}

static void run_sections(run_state* run, shim_section_time* times) {
  const shim_plan* plan = run->plan;
  const uint32_t count = plan->header->section_count;
  const shim_section* sections =
      (const shim_section*)((const char*)plan->header + plan->header->sections);
  for (uint32_t i = 0; i < count; i++) {
    times[i] = (shim_section_time){plan->text + sections[i].label, plan->text + sections[i].kernels,
                                   .work = sections[i].work};
  }
  const shim_step* step = plan->steps;
  for (uint32_t i = 0; i < count; step += sections[i++].step_count) {
    if (sections[i].step_count == 0) continue;
    if (sections[i].step_count == 1 && step->kind == SHIM_STEP_GPU) {
      if (!run_on_gpu(run, step, &times[i])) return;
      continue;
    }
    times[i].start_ns = nk_now_ns();
    if (!run_steps(run, step, sections[i].step_count)) return;
    times[i].end_ns = nk_now_ns();
  }
}

// Fills `times`, unless it is NULL.
static shim_run_result run_plan(const shim_plan* plan, shim_workspaces* workspaces,
                                const shim_run_request* request, shim_section_time* times) {
  const shim_plan_header* header = plan->header;
  shim_blob* workspace = shim_workspace_borrow(
      workspaces, header->arena_size + header->threads * header->scratch_size);
  if (workspace == NULL) {
    return (shim_run_result){SHIM_RUN_OUT_OF_MEMORY, "the plan", "no memory for its arena"};
  }
  run_state run = {.plan = plan, .request = request, .workspace = shim_blob_data(workspace)};
  const nk_float_mode host_mode = nk_enter_kernel_float_mode();
  if (times != NULL) {
    run_sections(&run, times);
  } else {
    run_steps(&run, plan->steps, header->step_count);
  }
  nk_set_float_mode(host_mode);
  if (run.has_pool) nk_pool_release();
  shim_workspace_return(workspaces, workspace);
  return run.result;
}

shim_run_result shim_plan_run(const shim_plan* plan, shim_workspaces* workspaces,
                              const shim_run_request* request) {
  if (request->observer == NULL) return run_plan(plan, workspaces, request, NULL);
  const uint32_t count = plan->header->section_count;
  shim_section_time* times = calloc(count + 1, sizeof *times);
  if (times == NULL) {
    return (shim_run_result){SHIM_RUN_OUT_OF_MEMORY, "the plan", "no memory for its profile"};
  }
  const shim_run_result result = run_plan(plan, workspaces, request, times);
  if (result.status == SHIM_RUN_OK) request->observer(times, count);
  free(times);
  return result;
}
