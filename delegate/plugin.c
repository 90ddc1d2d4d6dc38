// The two entry points of a TFLite external delegate, and the claiming of nodes.
#include "delegate/plugin.h"

#include <stdlib.h>

#include "delegate/failure.h"
#include "delegate/kernel.h"
#include "delegate/python.h"

// The host then leaves output shapes to us. With its own propagation they go stale in a graph
// that has dynamic tensors, and without this flag such a graph is refused.
#define ALLOW_DYNAMIC_TENSORS 1

static TfLiteStatus replace(TfLiteContext* context, const TfLiteIntArray* nodes,
                            TfLiteDelegate* delegate) {
  return context->ReplaceNodeSubsetsWithDelegateKernels(context, kernel_registration, nodes,
                                                        delegate);
}

// Called once for each subgraph.
static TfLiteStatus claim(TfLiteContext* context, TfLiteDelegate* delegate) {
  const host_identity host = host_identify(context);
  delegate_failure failure = {0};
  shim_python_visit visit;
  const delegate_callbacks* python = python_enter(&visit, &failure);
  if (python == NULL) return report_failure(context, &failure);
  const bool claimed = python->claim(delegate->data, context, &host, delegate, &failure);
  python_leave(&visit);
  return claimed ? HOST_OK : report_failure(context, &failure);
}

static void* create_plugin(const char* const* keys, const char* const* values, size_t count,
                           delegate_failure* failure) {
  shim_python_visit visit;
  const delegate_callbacks* python = python_enter(&visit, failure);
  if (python == NULL) return NULL;
  const shim_private* runtime = open_runtime(failure);
  const delegate_services services = {replace, runtime->shim_log, runtime->shim_setting_log};
  void* plugin = python->create(keys, values, count, &services, failure);
  python_leave(&visit);
  return plugin;
}

TfLiteDelegate* delegate_create(const char* const* keys, const char* const* values, size_t count,
                                delegate_failure* failure) {
  fail(failure, "out of memory");
  TfLiteDelegate* delegate = malloc(sizeof *delegate);
  void* plugin = delegate ? create_plugin(keys, values, count, failure) : NULL;
  if (plugin == NULL) {
    free(delegate);
    return NULL;
  }
  *delegate = (TfLiteDelegate){.data = plugin, .Prepare = claim, .flags = ALLOW_DYNAMIC_TENSORS};
  return delegate;
}

void delegate_destroy(TfLiteDelegate* delegate) {
  python_release(delegate->data);
  free(delegate);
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
