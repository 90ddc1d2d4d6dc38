// Runs an execution: on a plan, in the caller's buffers where it can, or else in Python.
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "kernels_c/clock.h"
#include "nnapi_shim/csrc/api/execution.h"
#include "nnapi_shim/csrc/api/extents.h"
#include "nnapi_shim/csrc/api/shape.h"
#include "nnapi_shim/csrc/bridge/backend.h"
#include "nnapi_shim/csrc/bridge/stored_compilation.h"
#include "nnapi_shim/csrc/python/thread_state.h"

// Outputs

static shim_argument* outputs_of(ANeuralNetworksExecution* execution) {
  return execution->arguments + execution->compilation->model->input_count;
}

static int record_shape(ANeuralNetworksExecution* execution, uint32_t index,
                        const shim_shape* shape) {
  const ANeuralNetworksModel* model = execution->compilation->model;
  shim_argument* output = &outputs_of(execution)[index];
  if (!shim_shape_admits(&output->declared, shape)) {
    return SHIM_REFUSE(OP_FAILED, "output %u has the shape %s, but is declared as %s", index,
                       shim_shape_text(shape).text, shim_shape_text(&output->declared).text);
  }
  output->actual = *shape;
  output->actual_size =
      shim_shape_bytes(shape, model->ports[model->input_count + index].element_size);
  return SHIM_OK;
}

static int check_outputs_fit(ANeuralNetworksExecution* execution) {
  for (uint32_t i = 0; i < execution->compilation->model->output_count; i++) {
    const shim_argument* output = &outputs_of(execution)[i];
    if (shim_output_fits(output)) continue;
    return SHIM_REFUSE(OUTPUT_INSUFFICIENT_SIZE,
                       "output %u has %zu bytes, but its shape %s takes %zu", i, output->size,
                       shim_shape_text(&output->actual).text, output->actual_size);
  }
  return SHIM_OK;
}

// In Python

static int deliver_output(void* execution, uint32_t index, const shim_shape* shape,
                          const void* data) {
  SHIM_TRY(record_shape(execution, index, shape));
  const shim_argument* output = &outputs_of(execution)[index];
  if (output->data != NULL && shim_output_fits(output)) {
    memcpy(output->data, data, output->actual_size);
  }
  return SHIM_OK;
}

__attribute__((constructor)) static void register_delivery(void) {
  shim_backend.deliver_output = deliver_output;
}

static int run_in_python(ANeuralNetworksExecution* execution) {
  const uint64_t start_ns = nk_now_ns();
  SHIM_TRY(SHIM_BACKEND(run, execution->compilation, execution->inputs, execution->deadline_ns,
                        execution->loop_timeout_ns, execution));
  const shim_observer observer = execution->compilation->observer;
  if (observer != NULL)
    observer(&(shim_section_time){.kernels = "", .start_ns = start_ns, .end_ns = nk_now_ns()}, 1);
  return check_outputs_fit(execution);
}

// On a plan

static int compare_addresses(const void* a, const void* b) {
  const uintptr_t left = *(const uintptr_t*)a, right = *(const uintptr_t*)b;
  return (left > right) - (left < right);
}

static void sort_input_bounds(ANeuralNetworksExecution* execution) {
  const uint32_t count = execution->compilation->model->input_count;
  uintptr_t *starts = execution->input_bounds, *ends = starts + count;
  for (uint32_t i = 0; i < count; i++) {
    starts[i] = (uintptr_t)execution->arguments[i].data;
    ends[i] = starts[i] + execution->arguments[i].size;
  }
  qsort(starts, count, sizeof *starts, compare_addresses);
  qsort(ends, count, sizeof *ends, compare_addresses);
}

static uint32_t count_below(const uintptr_t* sorted, uint32_t count, uintptr_t limit) {
  uint32_t low = 0, high = count;
  while (low < high) {
    const uint32_t middle = low + (high - low) / 2;
    if (sorted[middle] < limit) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// Those that start before the output's end, less those that have ended by its start.
static uint32_t inputs_under(const ANeuralNetworksExecution* execution,
                             const shim_argument* output) {
  if (output->actual_size == 0) return 0;
  const uint32_t count = execution->compilation->model->input_count;
  const uintptr_t *starts = execution->input_bounds, start = (uintptr_t)output->data;
  return count_below(starts, count, start + output->actual_size) -
         count_below(starts + count, count, start + 1);
}

// Whether the output is the tensor of an input, and the GPU can update it there.
static bool is_tied_on_gpu(ANeuralNetworksExecution* execution, const shim_plan* plan,
                           uint32_t index) {
  const shim_argument* output = &outputs_of(execution)[index];
  if (output->memory == NULL || output->memory->tensor == NULL) return false;
  for (uint32_t i = 0; i < execution->compilation->model->input_count; i++) {
    if (execution->arguments[i].memory != output->memory) continue;
    return shim_plan_ties_on_gpu(plan, i, index) && inputs_under(execution, output) == 1;
  }
  return false;
}

// Leaves NULL for each output that could spoil an input which is still needed.
static void choose_safe_outputs(ANeuralNetworksExecution* execution, const shim_plan* plan) {
  const ANeuralNetworksModel* model = execution->compilation->model;
  const shim_argument* outputs = outputs_of(execution);
  void** buffers = execution->buffers + model->input_count;
  sort_input_bounds(execution);
  for (uint32_t i = 0; i < model->output_count; i++) {
    const bool has_room = !outputs[i].is_counted && shim_output_fits(&outputs[i]);
    const bool is_safe = has_room && (inputs_under(execution, &outputs[i]) == 0 ||
                                      is_tied_on_gpu(execution, plan, i));
    buffers[i] = is_safe ? outputs[i].data : NULL;
  }
  uint32_t tie_count;
  const shim_tie* ties = shim_plan_ties(plan, &tie_count);
  for (uint32_t i = 0; i < tie_count; i++) {
    const shim_argument* output = &outputs[ties[i].output];
    if (output->data == execution->arguments[ties[i].input].data && shim_output_fits(output) &&
        inputs_under(execution, output) == 1) {
      buffers[ties[i].output] = output->data;
    }
  }
}

static int choose_buffer(ANeuralNetworksExecution* execution, uint32_t position) {
  const ANeuralNetworksModel* model = execution->compilation->model;
  shim_argument* argument = &execution->arguments[position];
  const bool is_output = position >= model->input_count;
  const bool aligned = (uintptr_t)argument->data % model->ports[position].element_size == 0;
  if (aligned && !(is_output && execution->buffers[position] == NULL)) {
    execution->buffers[position] = argument->data;
    return SHIM_OK;
  }
  const size_t size = is_output ? argument->actual_size : argument->size;
  if (argument->staging == NULL || shim_blob_size(argument->staging) < size) {
    shim_blob_release(argument->staging);
    argument->staging = shim_blob_create(size);
    if (argument->staging == NULL)
      return SHIM_REFUSE(OUT_OF_MEMORY, "no memory for %zu bytes", size);
  }
  execution->buffers[position] = shim_blob_data(argument->staging);
  return SHIM_OK;
}

static int choose_buffers(ANeuralNetworksExecution* execution, const shim_cached_plan* cached) {
  const ANeuralNetworksModel* model = execution->compilation->model;
  shim_plan_extents(cached->plan, execution->inputs, execution->extents);
  execution->has_counted_output = false;
  for (uint32_t i = 0; i < model->output_count; i++) {
    shim_argument* output = &outputs_of(execution)[i];
    shim_shape shape = cached->outputs[i];
    output->is_counted = !shim_plan_output_shape(cached->plan, execution->extents, i, &shape);
    execution->has_counted_output |= output->is_counted;
    if (output->is_counted) {
      output->actual_size =
          shim_shape_bytes(&shape, model->ports[model->input_count + i].element_size);
    } else {
      SHIM_TRY(record_shape(execution, i, &shape));
    }
  }
  // A refusal must come with every output's shape, so with a count it waits for the run.
  if (!execution->has_counted_output) SHIM_TRY(check_outputs_fit(execution));
  choose_safe_outputs(execution, cached->plan);
  for (uint32_t i = 0; i < model->input_count + model->output_count; i++) {
    SHIM_TRY(choose_buffer(execution, i));
  }
  return SHIM_OK;
}

// Shapes and buffers are fixed by now, so only the value of a key input, or a compiled file that
// has been overwritten, can call for another plan.
static int bind_plan(ANeuralNetworksExecution* execution) {
  ANeuralNetworksCompilation* compilation = execution->compilation;
  if (execution->bound != NULL && !shim_plan_is_spoilt(execution->bound->plan) &&
      (!compilation->has_key_inputs ||
       shim_cached_plan_suits(execution->bound, compilation, execution->inputs))) {
    return SHIM_OK;
  }
  shim_cached_plan* cached;
  SHIM_TRY(shim_plan_cache_get(compilation, execution->inputs, &cached));
  const int result = cached->plan != NULL ? choose_buffers(execution, cached) : SHIM_OK;
  shim_release(execution->bound);
  execution->bound = result == SHIM_OK ? cached : NULL;
  if (result != SHIM_OK) shim_release(cached);
  return result;
}

static int record_counted_shapes(ANeuralNetworksExecution* execution) {
  const shim_cached_plan* cached = execution->bound;
  for (uint32_t i = 0; i < execution->compilation->model->output_count; i++) {
    shim_shape shape = cached->outputs[i];
    shim_plan_output_shape(cached->plan, execution->extents, i, &shape);
    SHIM_TRY(record_shape(execution, i, &shape));
  }
  return check_outputs_fit(execution);
}

static bool host_is_interrupted(void) {
  return shim_python_handles_signals() && shim_python_is_interrupted();
}

static int run_plan(ANeuralNetworksExecution* execution) {
  const uint32_t inputs = execution->compilation->model->input_count;
  const uint32_t ports = inputs + execution->compilation->model->output_count;
  void** buffers = execution->buffers;
  for (uint32_t i = 0; i < inputs; i++) {
    const shim_argument* input = &execution->arguments[i];
    if (buffers[i] != input->data) memcpy(buffers[i], input->data, input->size);
  }
  const shim_run_request request = {
      (const void* const*)buffers, buffers + inputs,
      execution->deadline_ns,      execution->loop_timeout_ns,
      execution->on_gpu,           execution->on_gpu + inputs,
      execution->extents,          execution->keeps_gil ? NULL : host_is_interrupted};
  const shim_plan* plan = execution->bound->plan;
  shim_workspaces* workspaces = execution->compilation->workspaces;
  const shim_observer observer = execution->compilation->observer;
  SHIM_TRY(shim_check_run(observer == NULL
                              ? shim_plan_run(plan, workspaces, &request)
                              : shim_plan_profile(plan, workspaces, &request, observer)));
  if (execution->has_counted_output) SHIM_TRY(record_counted_shapes(execution));
  for (uint32_t i = inputs; i < ports; i++) {
    const shim_argument* output = &execution->arguments[i];
    if (buffers[i] != output->data && output->data != NULL) {
      memcpy(output->data, buffers[i], output->actual_size);
    }
  }
  return SHIM_OK;
}

// Device memory

// Choosing a plan reads these.
static int fetch_key_inputs(const ANeuralNetworksExecution* execution) {
  const ANeuralNetworksCompilation* compilation = execution->compilation;
  for (uint32_t i = 0; compilation->has_key_inputs && i < compilation->model->input_count; i++) {
    const ANeuralNetworksMemory* memory = execution->arguments[i].memory;
    if (memory != NULL && compilation->is_key_input[i])
      SHIM_TRY(shim_memory_use(memory, false, NULL));
  }
  return SHIM_OK;
}

// A tensor stays on the GPU if only the plan's steps there touch it. Inputs come first, since one
// may be an output too.
static int place_tensors(ANeuralNetworksExecution* execution) {
  const ANeuralNetworksModel* model = execution->compilation->model;
  const shim_plan* plan = execution->bound->plan;
  for (uint32_t i = 0; i < model->input_count + model->output_count; i++) {
    const ANeuralNetworksMemory* memory = execution->arguments[i].memory;
    if (memory == NULL || memory->tensor == NULL) continue;
    const bool is_output = i >= model->input_count;
    const shim_space space = is_output ? SHIM_SPACE_OUTPUT : SHIM_SPACE_INPUT;
    execution->on_gpu[i] = NULL;
    const bool stays = plan != NULL && execution->buffers[i] == memory->data &&
                       shim_plan_keeps_on_gpu(plan, space, is_output ? i - model->input_count : i);
    void** on_gpu = stays ? &execution->on_gpu[i] : NULL;
    // State outlasts a run that fails, so the side that is to be written must not be stale.
    if (!is_output || memory->descriptor == NULL) SHIM_TRY(shim_memory_use(memory, false, on_gpu));
    if (is_output) SHIM_TRY(shim_memory_use(memory, true, on_gpu));
  }
  return SHIM_OK;
}

// The life cycle

static uint64_t time_if_measured(const ANeuralNetworksExecution* execution) {
  return execution->measures_timing ? nk_now_ns() : 0;
}

void shim_execution_limit(ANeuralNetworksExecution* execution, uint64_t from_ns,
                          uint64_t timeout_ns) {
  if (timeout_ns == 0 || timeout_ns > UINT64_MAX - from_ns) return;
  if (execution->deadline_ns == 0 || from_ns + timeout_ns < execution->deadline_ns) {
    execution->deadline_ns = from_ns + timeout_ns;
  }
}

static int refuse_unset_argument(const ANeuralNetworksExecution* execution) {
  const uint32_t inputs = execution->compilation->model->input_count;
  uint32_t i = 0;
  while (execution->arguments[i].is_set) i++;
  return i < inputs ? SHIM_REFUSE(BAD_DATA, "input %u is not set", i)
                    : SHIM_REFUSE(BAD_DATA, "output %u is not set", i - inputs);
}

int shim_execution_begin(ANeuralNetworksExecution* execution) {
  shim_execution_state state = execution->state;
  if (state == SHIM_COMPLETED && !execution->reusable) {
    return SHIM_REFUSE(BAD_STATE, "the execution has been computed already, and is not reusable");
  }
  if (state == SHIM_COMPUTING ||
      !atomic_compare_exchange_strong(&execution->state, &state, SHIM_COMPUTING)) {
    return SHIM_REFUSE(BAD_STATE, "the execution is being computed");
  }
  const ANeuralNetworksModel* model = execution->compilation->model;
  if (execution->set_count < model->input_count + model->output_count) {
    return shim_execution_end(execution, refuse_unset_argument(execution));
  }
  execution->at_ns.started = time_if_measured(execution);
  execution->deadline_ns = 0;
  if (execution->timeout_ns > 0)
    shim_execution_limit(execution, nk_now_ns(), execution->timeout_ns);
  return SHIM_OK;
}

int shim_execution_check_memories(const ANeuralNetworksExecution* execution) {
  for (uint32_t i = 0; i < execution->compilation->model->input_count; i++) {
    const ANeuralNetworksMemory* memory = execution->arguments[i].memory;
    if (memory == NULL || memory->initialized) continue;
    return SHIM_REFUSE(OP_FAILED, "input %u lies in a memory that has not been written", i);
  }
  return SHIM_OK;
}

static int run(ANeuralNetworksExecution* execution) {
  SHIM_TRY(fetch_key_inputs(execution));
  SHIM_TRY(bind_plan(execution));
  SHIM_TRY(place_tensors(execution));
  execution->at_ns.on_device = time_if_measured(execution);
  return execution->bound->plan != NULL ? run_plan(execution) : run_in_python(execution);
}

static int run_with_dma_bufs(ANeuralNetworksExecution* execution) {
  const ANeuralNetworksModel* model = execution->compilation->model;
  uint32_t begun = 0;
  int result = SHIM_OK;
  while (result == SHIM_OK && begun < model->input_count + model->output_count) {
    const ANeuralNetworksMemory* memory = execution->arguments[begun].memory;
    if (memory != NULL) result = shim_memory_begin_access(memory, begun >= model->input_count);
    if (result == SHIM_OK) begun++;
  }
  if (result == SHIM_OK) result = run(execution);
  for (uint32_t i = 0; i < begun; i++) {
    const ANeuralNetworksMemory* memory = execution->arguments[i].memory;
    const int ended = memory ? shim_memory_end_access(memory, i >= model->input_count) : SHIM_OK;
    if (result == SHIM_OK) result = ended;
  }
  return result;
}

int shim_execution_run(ANeuralNetworksExecution* execution) {
  execution->at_ns.dependencies_met = time_if_measured(execution);
  SHIM_TRY(shim_execution_check_memories(execution));
  return execution->has_dma_buf ? run_with_dma_bufs(execution) : run(execution);
}

int shim_execution_end(ANeuralNetworksExecution* execution, int result) {
  for (uint32_t i = 0; i < execution->compilation->model->output_count; i++) {
    const ANeuralNetworksMemory* memory = outputs_of(execution)[i].memory;
    if (memory != NULL) shim_memory_note_write(memory, result == SHIM_OK);
  }
  execution->at_ns.done = time_if_measured(execution);
  execution->result = result;
  atomic_store_explicit(&execution->state, SHIM_COMPLETED, memory_order_release);
  return result;
}

// Synchronous calls

void shim_keep_gil(ANeuralNetworksExecution* execution) { execution->keeps_gil = true; }

int shim_execution_compute(ANeuralNetworksExecution* execution) {
  SHIM_TRY(shim_execution_begin(execution));
  shim_retain(execution);  // Android survives a free from another thread meanwhile.
  void* paused = execution->keeps_gil ? NULL : shim_python_pause();
  const int result = shim_execution_end(execution, shim_execution_run(execution));
  shim_python_resume(paused);
  shim_release(execution);
  return result;
}

int ANeuralNetworksExecution_compute(ANeuralNetworksExecution* execution) {
  SHIM_REQUIRE(execution);
  return shim_execution_compute(execution);
}
