// The two entry points of a TFLite external delegate, and the claiming of nodes.
#include "delegate/plugin.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "delegate/failure.h"
#include "delegate/kernel.h"
#include "delegate/python.h"
#include "delegate/variables.h"

// The host then leaves output shapes to us. With its own propagation they go stale in a graph
// that has dynamic tensors, and without this flag such a graph is refused.
#define ALLOW_DYNAMIC_TENSORS 1

struct delegate_plugin {
  TfLiteDelegate delegate;
  atomic_size_t references;
  delegate_options options;
  void* _Atomic python;
  bool can_replay;
  stored_model* unfinished;  // Under the lock: the models that have subgraphs left to offer.
};

static _Thread_local stored_model* claiming;

stored_model* plugin_claiming(void) { return claiming && claiming->has_claim ? claiming : NULL; }

static void remember(const delegate_claim* claim) {
  if (claiming != NULL) stored_model_note(claiming, claim);
}

static TfLiteStatus replace(TfLiteContext* context, const delegate_claim* claim,
                            TfLiteDelegate* delegate) {
  if (!variables_create(context, claim)) return HOST_ERROR;
  const TfLiteStatus status = context->ReplaceNodeSubsetsWithDelegateKernels(
      context, kernel_registration, claim->nodes, delegate);
  variables_keep_order(context, delegate);
  return status;
}

static void* create_python(delegate_plugin* self, const delegate_callbacks* python,
                           bool* can_replay, delegate_failure* failure) {
  const delegate_services services = {remember, replace, variable_exists, runtime->shim_log,
                                      runtime->shim_setting_log};
  void* made = python->create(&self->options.request, &services, can_replay, failure);
  void* earlier = NULL;  // Another thread's.
  if (made != NULL && !atomic_compare_exchange_strong(&self->python, &earlier, made)) {
    python->release(made);
  }
  return self->python;
}

void* plugin_python(delegate_plugin* self, const delegate_callbacks* python,
                    delegate_failure* failure) {
  return self->python ? self->python : create_python(self, python, &(bool){0}, failure);
}

// Claiming

// Unlinks and returns `model`, or if that is NULL the one that begins with `first`.
static stored_model* take_unfinished(delegate_plugin* self, const stored_model* model,
                                     const TfLiteContext* first) {
  runtime->shim_lock();
  stored_model **link = &self->unfinished, *found;
  while ((found = *link) && found != model && found->graphs->subgraphs[0].original != first) {
    link = &found->next;
  }
  if (found != NULL) *link = found->next;
  runtime->shim_unlock();
  return found;
}

// A reference to the model that the subgraph belongs to, advanced to it, or NULL.
static stored_model* find_model(delegate_plugin* self, TfLiteContext* context,
                                const host_identity* host) {
  TfLiteContext* first;
  if (!self->can_replay || host->subgraph_count == 0 ||
      context->AcquireSubgraphContext(context, 0, &first) != HOST_OK) {
    return NULL;
  }
  context->ReleaseSubgraphContext(context, 0);
  stored_model* model = take_unfinished(self, NULL, first);
  if (first == context) {  // An interpreter begins so, and may have an earlier one's address.
    stored_model_release(model);
    model = stored_model_open(context, host, &self->options);
  }
  if (model == NULL || stored_model_advance(model, context)) return model;
  stored_model_release(model);
  return NULL;
}

// Takes over the reference.
static void put_aside(delegate_plugin* self, stored_model* model) {
  if (model->subgraph == model->graphs->count - 1) {
    stored_model_store_claims(model);
    stored_model_release(model);
    return;
  }
  runtime->shim_lock();
  model->next = self->unfinished;
  self->unfinished = model;
  runtime->shim_unlock();
}

void plugin_end_claims(delegate_plugin* self, stored_model* model, bool runs) {
  if (take_unfinished(self, model, NULL) == NULL) return;
  if (runs) stored_model_store_claims(model);
  stored_model_release(model);
}

static void log_report(const char* report) {
  char *lines = strdup(report), *rest = lines;
  for (char* line; rest != NULL && (line = strtok_r(rest, "\n", &rest)) != NULL;) {
    runtime->shim_log(SHIM_LOG_INFO, line);
  }
  free(lines);
}

static bool claim_again(delegate_plugin* self, TfLiteContext* context, const stored_model* model,
                        delegate_failure* failure) {
  if (model->subgraph == 0) runtime->shim_log(SHIM_LOG_INFO, "this model was compiled before");
  log_report(model->claim.report);
  return model->claim.nodes->size == 0 ||
         replace(context, &model->claim, &self->delegate) == HOST_OK ||
         fail(failure, "the host would not hand over the nodes");
}

static bool claim_in_python(delegate_plugin* self, TfLiteContext* context,
                            const host_identity* host, delegate_failure* failure) {
  shim_python_visit visit;
  const delegate_callbacks* python = python_enter(&visit, failure);
  if (python == NULL) return false;
  void* plugin = plugin_python(self, python, failure);
  const bool claimed = plugin && python->claim(plugin, context, host, &self->delegate, failure);
  python_leave(&visit);
  return claimed;
}

// Called once for each subgraph, in order.
static TfLiteStatus claim(TfLiteContext* context, TfLiteDelegate* delegate) {
  delegate_plugin* self = delegate->data;
  const host_identity host = host_identify(context);
  delegate_failure failure = {0};
  stored_model *outer = claiming, *model = claiming = find_model(self, context, &host);
  const bool is_warm = model != NULL && model->is_warm;
  const bool claimed = is_warm ? claim_again(self, context, model, &failure)
                               : claim_in_python(self, context, &host, &failure);
  claiming = outer;
  if (model != NULL && claimed && model->has_claim) {
    put_aside(self, model);
  } else {
    stored_model_release(model);
  }
  return claimed ? HOST_OK : report_failure(context, &failure);
}

// The life cycle

static bool check_options(delegate_plugin* self, delegate_failure* failure) {
  if ((self->can_replay = options_are_noted(&self->options))) return true;
  shim_python_visit visit;
  const delegate_callbacks* python = python_enter(&visit, failure);
  if (python == NULL) return false;
  const bool are_good = create_python(self, python, &self->can_replay, failure) != NULL;
  python_leave(&visit);
  self->can_replay &= are_good && self->options.has_digest;
  if (self->can_replay) options_note(&self->options);
  return are_good;
}

TfLiteDelegate* delegate_create(const char* const* keys, const char* const* values, size_t count,
                                delegate_failure* failure) {
  if (open_runtime(failure) == NULL) return NULL;
  fail(failure, "out of memory");
  delegate_plugin* self = calloc(1, sizeof *self);
  if (self == NULL) return NULL;
  self->delegate = (TfLiteDelegate){.data = self, .Prepare = claim, .flags = ALLOW_DYNAMIC_TENSORS};
  self->references = 1;
  if (options_copy(&self->options, keys, values, count) && check_options(self, failure)) {
    return &self->delegate;
  }
  plugin_release(self);
  return NULL;
}

void delegate_destroy(TfLiteDelegate* delegate) { plugin_release(delegate->data); }

delegate_plugin* plugin_retain(delegate_plugin* self) {
  self->references++;
  return self;
}

void plugin_release(delegate_plugin* self) {
  if (--self->references > 0) return;
  while (self->unfinished != NULL) plugin_end_claims(self, self->unfinished, false);
  python_release(self->python);
  options_free(&self->options);
  free(self);
}

EXPORT TfLiteDelegate* tflite_plugin_create_delegate(const char* const* keys,
                                                     const char* const* values, size_t count,
                                                     void (*report_error)(const char*)) {
  delegate_failure failure = {0};
  TfLiteDelegate* delegate = delegate_create(keys, values, count, &failure);
  if (delegate == NULL && report_error != NULL) report_error(failure.text);
  return delegate;
}

// The hosts' Python wrappers call this with NULL after a failed create.
EXPORT void tflite_plugin_destroy_delegate(TfLiteDelegate* delegate) {
  if (delegate != NULL) delegate_destroy(delegate);
}
