#include "delegate/kernel.h"

#include <stdlib.h>
#include <string.h>

#include "delegate/failure.h"
#include "delegate/plugin.h"
#include "delegate/programs.h"
#include "delegate/python.h"
#include "delegate/runner.h"
#include "delegate/stored_partition.h"
#include "delegate/tensors.h"
#include "delegate/variables.h"

typedef struct {
  delegate_plugin* plugin;
  void* partition;  // Python's. After a stored claim, NULL until something has to be compiled.
  const TfLiteIntArray* nodes;
  stored_partition stored;  // It has no model if nothing is stored.
  bool has_run;
  bool has_restored;  // Some program reads its weights from the store.
  const TfLiteContext* variables_home;
  programs programs;
  const delegate_program* program;  // NULL until prepared, and after a failure to.
  delegate_runner* runner;          // NULL also if the program has nothing to compute.
} kernel;

static void kernel_free(TfLiteContext* context, void* user_data) {
  (void)context;
  kernel* self = user_data;
  if (self == NULL) return;
  runner_free(self->runner);
  programs_clear(&self->programs);
  python_release(self->partition);
  if (self->stored.model != NULL) plugin_end_claims(self->plugin, self->stored.model, false);
  stored_model_release(self->stored.model);
  plugin_release(self->plugin);
  free(self);
}

static bool adopt(kernel* self, TfLiteContext* context, delegate_failure* failure) {
  shim_python_visit visit;
  const delegate_callbacks* python = python_enter(&visit, failure);
  if (python == NULL) return false;
  void* claimant = plugin_python(self->plugin, python, failure);
  if (claimant != NULL && self->stored.notes != NULL) {
    stored_model* model = self->stored.model;
    context = &model->graphs->subgraphs[self->stored.subgraph].members.context;
    void** recalled = &model->recalled[self->stored.subgraph];
    if (*recalled == NULL) {
      *recalled = python->recall(claimant, context, &model->host, self->stored.notes, failure);
    }
    claimant = *recalled;
  }
  if (claimant != NULL) self->partition = python->adopt(claimant, context, self->nodes, failure);
  python_leave(&visit);
  return self->partition != NULL;
}

static delegate_program* compile(kernel* self, TfLiteContext* context, bool is_early,
                                 delegate_failure* failure) {
  if (self->partition == NULL && !adopt(self, context, failure)) return NULL;
  shim_python_visit visit;
  const delegate_callbacks* python = python_enter(&visit, failure);
  if (python == NULL) return NULL;
  const delegate_program* made = python->specialize(self->partition, context, is_early, failure);
  delegate_program* program = made ? malloc(program_size(made)) : NULL;
  if (program != NULL) {
    memcpy(program, made, program_size(made));
  } else if (made != NULL) {
    python->release(made->owner);
    fail(failure, "out of memory");
  }
  python_leave(&visit);
  return program;
}

// A later process may run a signature that this one never prepares.
static void store_early(kernel* self, TfLiteContext* context, delegate_failure* failure) {
  if (self->stored.model == NULL || self->stored.model->is_in_memory) return;
  delegate_program* program = compile(self, context, true, failure);
  if (program == NULL) return;
  stored_partition_add(&self->stored, program);
  programs_add(&self->programs, program);
}

// There is no way to fail here, so a kernel that is NULL fails in prepare.
static void* kernel_init(TfLiteContext* context, const char* buffer, size_t length) {
  (void)length;
  const TfLiteDelegateParams* params = (const void*)buffer;
  delegate_failure failure = {.text = "out of memory"};
  kernel* self = calloc(1, sizeof *self);
  if (self != NULL) {
    self->plugin = plugin_retain(params->delegate->data);
    self->nodes = params->nodes;  // The host keeps them as the node's options.
    self->variables_home = variables_home(context);
    stored_model* model = plugin_claiming();
    if (model != NULL) self->stored = stored_partition_of(model, params);
    if (self->stored.notes != NULL) return self;
    if (adopt(self, context, &failure)) {
      store_early(self, context, &failure);
      return self;
    }
  }
  kernel_free(context, self);
  report_failure(context, &failure);
  return NULL;
}

static delegate_program* restore_or_compile(kernel* self, TfLiteContext* context, bool running,
                                            delegate_failure* failure) {
  const stored_partition* stored = &self->stored;
  if (stored->model == NULL) return compile(self, context, false, failure);
  delegate_program* program = stored_partition_find(stored, context);
  self->has_restored |= program != NULL;
  if (program != NULL) return program;
  if ((failure->can_wait = !running && stored_partition_can_wait(stored, context))) return NULL;
  program = compile(self, context, false, failure);
  // Memory is shared only for a quick start, and should not grow with each later shape.
  if (stored->model->is_in_memory && self->has_run) return program;
  if (program != NULL) stored_partition_add(stored, program);
  if (failure->can_wait) stored_partition_note_waiting(stored, context);
  return program;
}

static void leave_program(kernel* self) {
  runner_free(self->runner);
  self->runner = NULL;
  self->program = NULL;
}

static void forget_if_spoilt(kernel* self) {
  if (!self->has_restored || !runtime->shim_store_is_spoilt(self->stored.model->store)) return;
  runtime->shim_log(SHIM_LOG_INFO, "the compiled file was overwritten while in use");
  leave_program(self);
  programs_clear(&self->programs);
  self->has_restored = false;
}

static bool specialize(kernel* self, TfLiteContext* context, bool running,
                       delegate_failure* failure) {
  leave_program(self);
  delegate_program* program = programs_find(&self->programs, context);
  if (program == NULL) {
    if ((program = restore_or_compile(self, context, running, failure)) == NULL) return false;
    programs_add(&self->programs, program);
  }
  if (program->compilation != NULL) {
    self->runner = runner_create(program, self->variables_home, failure);
    if (self->runner == NULL) return false;
  }
  self->program = program;
  return true;
}

static bool shape_output(const delegate_binding* output, TfLiteContext* context, bool running) {
  TfLiteTensor* tensor = &context->tensors[output->tensor];
  // A tensor with a buffer of the user's own keeps it.
  if (output->value_bytes > 0 && tensor->allocation <= HOST_ALLOCATION_PREPARED) {
    return tensor_prepare_as(context, tensor, &output->shape, output->value, output->value_bytes);
  }
  const bool is_known = output->shape.rank >= 0;
  // The arena is laid out by the time that the graph runs.
  const bool is_too_late = running && !tensor_has_shape(tensor, &output->shape);
  if (!is_known || is_too_late || tensor->allocation == HOST_ALLOCATION_PREPARED) {
    tensor_make_dynamic(tensor);
  }
  return !is_known || tensor_resize(context, tensor, &output->shape);
}

static bool shape_outputs(const delegate_program* program, TfLiteContext* context, bool running,
                          delegate_failure* failure) {
  for (uint32_t i = 0; i < program->output_count; i++) {
    const delegate_binding* output = &program->bindings[program->input_count + i];
    if (output->tensor >= 0 && !output->is_state && !shape_output(output, context, running)) {
      return fail(failure, "the host would not resize tensor %d", output->tensor);
    }
  }
  return true;
}

// Enters Python only for shapes that nothing has been compiled for.
static bool adapt(kernel* self, TfLiteContext* context, bool running, delegate_failure* failure) {
  if (self == NULL) return fail(failure, "this partition could not be created");
  forget_if_spoilt(self);
  const bool fits = self->program != NULL && program_fits(self->program, context);
  return (fits || specialize(self, context, running, failure)) &&
         shape_outputs(self->program, context, running, failure);
}

static TfLiteStatus kernel_prepare(TfLiteContext* context, TfLiteNode* node) {
  delegate_failure failure = {0};
  const bool prepared = adapt(node->user_data, context, false, &failure);
  return prepared || failure.can_wait ? HOST_OK : report_failure(context, &failure);
}

// Hosts skip prepare when a dynamic tensor changes its shape but not its size, so check again.
static TfLiteStatus kernel_invoke(TfLiteContext* context, TfLiteNode* node) {
  kernel* self = node->user_data;
  delegate_failure failure;  // Zeroing all of its text would show in a small model's time.
  failure.text[0] = '\0';
  failure.can_wait = false;
  const bool done = adapt(self, context, true, &failure) &&
                    (self->runner == NULL || runner_run(self->runner, context, &failure));
  if (done && !self->has_run) {
    self->has_run = true;
    if (self->stored.model != NULL) plugin_end_claims(self->plugin, self->stored.model, true);
  }
  return done ? HOST_OK : report_failure(context, &failure);
}

const TfLiteRegistration kernel_registration = {
    .init = kernel_init,
    .free = kernel_free,
    .prepare = kernel_prepare,
    .invoke = kernel_invoke,
    .custom_name = "NnapiShimDelegate",
    .version = 1,
};
