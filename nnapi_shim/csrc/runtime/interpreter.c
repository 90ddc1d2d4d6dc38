#include "nnapi_shim/csrc/runtime/interpreter.h"

#include "kernels_c/clock.h"
#include "kernels_c/pool.h"

// The pool counts the tiles of one job in 24 bits.
enum { MAX_POOL_TILES = 1 << 23 };

// The buffers of each space and the slots, as one thread sees them.
typedef struct {
  void* const* buffers[SHIM_SPACE_CONSTANT + 1];
  void* scratch;
  int64_t* slots;
} frame;

static void open_frame(frame* view, const shim_run* run, int64_t tile, uint32_t thread) {
  static void* const nothing = NULL;
  const shim_plan_header* header = run->plan->header;
  *view = (frame){
      .buffers =
          {
              [SHIM_SPACE_NONE] = &nothing,
              [SHIM_SPACE_ARENA] = &run->workspace,
              [SHIM_SPACE_SCRATCH] = &view->scratch,
              [SHIM_SPACE_INPUT] = (void* const*)run->request->inputs,
              [SHIM_SPACE_OUTPUT] = run->request->outputs,
              [SHIM_SPACE_EXTENTS] = (void* const*)&run->request->extents,
              [SHIM_SPACE_CONSTANT] = run->plan->constant_data,
          },
      .scratch = (char*)run->workspace + header->arena_size + thread * header->scratch_size,
  };
  view->slots = (int64_t*)((char*)view->scratch + header->slots_offset);
  view->slots[SHIM_SLOT_TILE] = tile;
  view->slots[SHIM_SLOT_ITERATION] = run->iteration;
}

// Has no branch: in a small model, a call's arguments can cost as much as its kernel.
static void* resolve(const frame* view, const shim_ref* ref) {
  const uintptr_t base = (uintptr_t)view->buffers[ref->space][ref->index];
  return (void*)(base + (uintptr_t)(ref->offset + ref->stride * view->slots[ref->slot]));
}

static int64_t evaluate(const frame* view, const shim_index* index) {
  return index->offset + index->stride * view->slots[index->slot];
}

static int64_t apply(shim_opcode opcode, int64_t a, int64_t b) {
  switch (opcode) {
    case SHIM_OPCODE_ADD:
      return a + b;
    case SHIM_OPCODE_MULTIPLY:
      return a * b;
    case SHIM_OPCODE_DIVIDE:
      return a / b - (a % b < 0);
    default:
      return nk_min(a, b);
  }
}

NK_INLINE nk_status call_kernel(const shim_plan* plan, const frame* view,
                                const shim_instruction* call, const nk_range* range) {
  void* args[NK_MAX_ARGS];
  const shim_ref* refs = plan->refs + call->first_ref;
  for (uint32_t i = 0; i < call->ref_count; i++) args[i] = resolve(view, &refs[i]);
  return plan->kernels[call->target](plan->params + call->params, args, range);
}

static nk_status run_instructions(const shim_plan* plan, const frame* view,
                                  const shim_instruction* at, uint32_t count) {
  nk_status status = NK_STATUS_OK;
  for (const shim_instruction* end = at + count; at < end && status == NK_STATUS_OK; at++) {
    const int64_t a = evaluate(view, &at->operands[0]), b = evaluate(view, &at->operands[1]);
    if (at->opcode == SHIM_OPCODE_CALL) {
      const nk_range range = {a, b, evaluate(view, &at->operands[2]),
                              evaluate(view, &at->operands[3])};
      status = call_kernel(plan, view, at, &range);
    } else if (at->opcode == SHIM_OPCODE_FOR) {
      for (int64_t i = a; i < b && status == NK_STATUS_OK; i++) {
        view->slots[at->target] = i;
        status = run_instructions(plan, view, at + 1, at->body);
      }
      at += at->body;
    } else if (at->opcode == SHIM_OPCODE_IF) {
      if (a <= 0) at += at->body;
    } else if (at->opcode == SHIM_OPCODE_EXTENT) {
      view->slots[at->target] = ((const int32_t*)*view->buffers[SHIM_SPACE_EXTENTS])[a];
    } else {
      view->slots[at->target] = apply(at->opcode, a, b);
    }
  }
  return status;
}

static void run_tile(void* context, uint32_t tile, uint32_t thread) {
  shim_run* run = context;
  frame view;
  open_frame(&view, run, run->first_tile + tile, thread);
  const shim_instruction* first = run->plan->instructions + run->step->first;
  const nk_status status = run_instructions(run->plan, &view, first, run->step->length);
  if (status != NK_STATUS_OK) atomic_store(&run->kernel_status, status);
}

static bool fail(shim_run* run, const shim_step* step, shim_run_status status, const char* cause) {
  run->result = (shim_run_result){status, run->plan->text + step->label, cause};
  return false;
}

static bool holds_pool(shim_run* run) {
  const uint32_t threads = run->plan->header->threads;
  if (threads > 1 && !run->has_pool) run->has_pool = nk_pool_acquire(threads);
  return run->has_pool;
}

static bool is_in_time(shim_run* run, const shim_step* step) {
  const uint64_t deadline_ns = run->request->deadline_ns;
  return deadline_ns == 0 || nk_now_ns() <= deadline_ns ||
         fail(run, step, SHIM_RUN_TIMED_OUT, "the execution ran past its deadline");
}

static nk_status run_grid(shim_run* run, const shim_step* step) {
  run->step = step;
  for (run->first_tile = 0; run->first_tile < step->count; run->first_tile += MAX_POOL_TILES) {
    const uint32_t count = (uint32_t)nk_min(step->count - run->first_tile, MAX_POOL_TILES);
    if (count > 1 && holds_pool(run)) {
      nk_pool_run(run_tile, run, count);
    } else {
      for (uint32_t tile = 0; tile < count; tile++) run_tile(run, tile, 0);
    }
  }
  return atomic_load(&run->kernel_status);
}

// Most steps of a small model are one call. In tile 0 its range is just the operands' offsets.
NK_INLINE nk_status run_lone_call(const shim_run* run, const shim_step* step) {
  const shim_instruction* call = run->plan->instructions + step->first;
  const shim_index* ends = call->operands;
  const nk_range range = {ends[0].offset, ends[1].offset, ends[2].offset, ends[3].offset};
  frame view;
  open_frame(&view, run, 0, 0);
  return call_kernel(run->plan, &view, call, &range);
}

NK_INLINE bool run_tiles(shim_run* run, const shim_step* step) {
  const bool is_lone = step->count == 1 && step->length == 1;
  const nk_status status = is_lone ? run_lone_call(run, step) : run_grid(run, step);
  return status == NK_STATUS_OK || fail(run, step, SHIM_RUN_FAILED, nk_status_text(status));
}

typedef struct {
  frame view;
  const shim_ref* refs;
  shim_run* run;
} gpu_operands;

static shim_gpu_operand find_operand(const void* context, uint32_t transfer) {
  const gpu_operands* operands = context;
  const shim_ref* ref = &operands->refs[transfer];
  const shim_run_request* request = operands->run->request;
  void* const* on_gpu = ref->space == SHIM_SPACE_INPUT    ? request->inputs_on_gpu
                        : ref->space == SHIM_SPACE_OUTPUT ? request->outputs_on_gpu
                                                          : NULL;
  if (on_gpu != NULL && on_gpu[ref->index] != NULL) {
    return (shim_gpu_operand){(char*)on_gpu[ref->index] + ref->offset, true};
  }
  return (shim_gpu_operand){resolve(&operands->view, ref), false};
}

static bool lends_pool(const void* context) {
  return holds_pool(((const gpu_operands*)context)->run);
}

// A graph cannot be stopped, so a deadline that passes meanwhile is noticed at its end.
bool shim_run_on_gpu(shim_run* run, const shim_step* step, shim_section_time* times) {
  shim_gpu_program* program = run->plan->programs[step - run->plan->steps];
  gpu_operands operands = {.refs = run->plan->refs + step->first, .run = run};
  open_frame(&operands.view, run, 0, 0);
  const shim_gpu_request request = {find_operand, lends_pool, &operands, run->request->extents,
                                    times};
  run->result = shim_gpu_program_run(program, &request);
  return run->result.status == SHIM_RUN_OK && is_in_time(run, step);
}

static bool run_body(shim_run* run, const shim_step* step) {
  return shim_run_steps(run, step + 1, step->body);
}

static bool run_other(shim_run* run, const shim_step* step) {
  return shim_run_steps(run, step + 1 + step->body, step->other);
}

static bool condition_holds(const shim_run* run, const shim_step* step) {
  frame view;
  open_frame(&view, run, 0, 0);
  return *(const uint8_t*)resolve(&view, &run->plan->refs[step->first]) != 0;
}

static bool is_in_place(const shim_run* run, const shim_step* copy) {
  const shim_plan* plan = run->plan;
  const shim_ref* ends = plan->refs + plan->instructions[copy->first + copy->length - 1].first_ref;
  frame view;
  open_frame(&view, run, 0, 0);
  return resolve(&view, &ends[0]) == resolve(&view, &ends[1]);
}

static int64_t iterations_of(const shim_run* run, const shim_step* step) {
  if (step->length == 0) return step->count;
  const shim_instruction* first = run->plan->instructions + step->first;
  frame view;
  open_frame(&view, run, 0, 0);
  run_instructions(run->plan, &view, first, step->length);
  return evaluate(&view, &first[step->length - 1].operands[0]);
}

static bool run_repeat(shim_run* run, const shim_step* step) {
  const int64_t outer_iteration = run->iteration, count = iterations_of(run, step);
  for (run->iteration = 0; run->iteration < count; run->iteration++) {
    if (!run_body(run, step)) return false;
  }
  run->iteration = outer_iteration;
  return true;
}

static bool is_interrupted(shim_run* run) {
  enum { INTERVAL_NS = 50000000 };
  if (run->request->is_interrupted == NULL) return false;
  const uint64_t now = nk_now_ns();
  if (now < run->next_asking_ns) return false;
  const bool is_due = run->next_asking_ns != 0;
  run->next_asking_ns = now + INTERVAL_NS;
  return is_due && run->request->is_interrupted();
}

static bool run_while(shim_run* run, const shim_step* step) {
  const uint64_t start = nk_now_ns();
  while (run_body(run, step)) {
    if (!condition_holds(run, step)) return true;
    if (step->count && nk_now_ns() - start > run->request->loop_timeout_ns) {
      return fail(run, step, SHIM_RUN_TIMED_OUT, "the loop ran past its timeout");
    }
    if (!step->count && is_interrupted(run)) return fail(run, step, SHIM_RUN_FAILED, "interrupted");
    if (!run_other(run, step)) break;
  }
  return false;
}

static bool run_step(shim_run* run, const shim_step* step) {
  switch (step->kind) {
    case SHIM_STEP_COPY:
      return is_in_place(run, step) || run_tiles(run, step);
    case SHIM_STEP_REPEAT:
      return run_repeat(run, step);
    case SHIM_STEP_IF:
      return condition_holds(run, step) ? run_body(run, step) : run_other(run, step);
    case SHIM_STEP_WHILE:
      return run_while(run, step);
    case SHIM_STEP_GPU:
      return shim_run_on_gpu(run, step, NULL);
    default:
      return run_tiles(run, step);
  }
}

bool shim_run_steps(shim_run* run, const shim_step* step, uint32_t count) {
  for (const shim_step* end = step + count; step < end; step += 1 + step->body + step->other) {
    if (!is_in_time(run, step) || !run_step(run, step)) return false;
  }
  return true;
}

bool shim_run_begin(shim_run* run, const shim_plan* plan, shim_workspaces* workspaces,
                    const shim_run_request* request) {
  const shim_plan_header* header = plan->header;
  *run = (shim_run){.plan = plan, .request = request, .workspaces = workspaces};
  run->borrowed = shim_workspace_borrow(
      workspaces, header->arena_size + header->threads * header->scratch_size);
  if (run->borrowed == NULL) {
    run->result = (shim_run_result){SHIM_RUN_OUT_OF_MEMORY, "the plan", "no memory for its arena"};
    return false;
  }
  run->workspace = shim_blob_data(run->borrowed);
  run->host_mode = nk_enter_kernel_float_mode(header->flushes_denormals);
  return true;
}

void shim_run_end(shim_run* run) {
  nk_set_float_mode(run->host_mode);
  if (run->has_pool) nk_pool_release();
  shim_workspace_return(run->workspaces, run->borrowed);
}

shim_run_result shim_plan_run(const shim_plan* plan, shim_workspaces* workspaces,
                              const shim_run_request* request) {
  shim_run run;
  if (shim_run_begin(&run, plan, workspaces, request)) {
    shim_run_steps(&run, plan->steps, plan->header->step_count);
    shim_run_end(&run);
  }
  return run.result;
}
