#include "delegate/snapshot.h"

#include <stdlib.h>
#include <string.h>

static TfLiteStatus get_plan(TfLiteContext* context, TfLiteIntArray** plan) {
  *plan = ((subgraph_copy*)context)->plan;
  return HOST_OK;
}

static TfLiteStatus get_node(TfLiteContext* context, int index, TfLiteNode** node,
                             TfLiteRegistration** registration) {
  const subgraph_copy* copy = (subgraph_copy*)context;
  if (index < 0 || index >= copy->plan->size) return HOST_ERROR;
  *node = &copy->nodes[index];
  *registration = &copy->registrations[index];
  return HOST_OK;
}

static TfLiteStatus acquire(TfLiteContext* context, int index, TfLiteContext** found) {
  snapshot* self = context->subgraph;
  if (index < 0 || index >= self->count) return HOST_ERROR;
  *found = &self->subgraphs[index].members.context;
  return HOST_OK;
}

static TfLiteStatus release(TfLiteContext* context, int index) {
  (void)context;
  (void)index;
  return HOST_OK;
}

static bool copy_nodes(subgraph_copy* copy, TfLiteContext* context) {
  TfLiteIntArray* plan;
  if (context->GetExecutionPlan(context, &plan) != HOST_OK) return false;
  copy->plan = malloc(host_array_bytes(plan));
  copy->nodes = calloc(plan->size + 1, sizeof *copy->nodes);
  copy->registrations = calloc(plan->size + 1, sizeof *copy->registrations);
  if (copy->plan == NULL || copy->nodes == NULL || copy->registrations == NULL) return false;
  memcpy(copy->plan, plan, host_array_bytes(plan));
  for (int32_t i = 0; i < plan->size; i++) {
    TfLiteNode* node;
    TfLiteRegistration* registration;
    if (plan->data[i] != i ||
        context->GetNodeAndRegistration(context, i, &node, &registration) != HOST_OK ||
        registration->builtin_code == HOST_BUILTIN_DELEGATE) {
      return false;
    }
    copy->nodes[i] = *node;
    memcpy(&copy->registrations[i], registration, offsetof(TfLiteRegistration, spare));
  }
  return true;
}

static void* take(char** next, const void* data, size_t size) {
  if (data == NULL) return NULL;
  *next += size;
  return memcpy(*next - size, data, size);
}

static host_vector copy_list(char** next, host_vector list) {
  const char* begin = take(next, list.begin, list.end - list.begin);
  const char* end = begin != NULL ? *next : NULL;
  return (host_vector){begin, end, end};
}

static bool copy_tensors(subgraph_copy* copy, TfLiteContext* context, bool with_ends) {
  const host_subgraph* members = (const host_subgraph*)context;
  const host_vector none = {0};
  const host_vector inputs = with_ends ? members->inputs : none;
  const host_vector outputs = with_ends ? members->outputs : none;
  const size_t count = context->tensor_count, table_bytes = count * sizeof(TfLiteTensor);
  size_t bytes = table_bytes + (inputs.end - inputs.begin) + (outputs.end - outputs.begin);
  for (size_t i = 0; i < count; i++) bytes += host_array_bytes(context->tensors[i].dims);
  char* next = copy->storage = malloc(bytes + 1);
  if (next == NULL) return false;

  TfLiteTensor* tensors = take(&next, context->tensors, table_bytes);
  for (size_t i = 0; i < count; i++) {
    tensors[i].dims = take(&next, tensors[i].dims, host_array_bytes(tensors[i].dims));
  }
  copy->members.context.tensors = tensors;
  copy->members.inputs = copy_list(&next, inputs);
  copy->members.outputs = copy_list(&next, outputs);
  copy->members.is_consistent = with_ends;
  copy->members.nodes.begin = (const char*)copy->nodes;
  copy->members.nodes.end = (const char*)(copy->nodes + copy->plan->size);
  return true;
}

static bool copy_subgraph(snapshot* self, int32_t index, TfLiteContext* context) {
  subgraph_copy* copy = &self->subgraphs[index];
  copy->original = context;
  copy->members.context = (TfLiteContext){
      .tensor_count = context->tensor_count,
      .subgraph = self,
      .GetExecutionPlan = get_plan,
      .GetNodeAndRegistration = get_node,
      .AcquireSubgraphContext = acquire,
      .ReleaseSubgraphContext = release,
      .recommended_num_threads = context->recommended_num_threads,
      .allow_fp32_relax_to_fp16 = context->allow_fp32_relax_to_fp16,
  };
  // Only a model with several subgraphs has any use for their ends.
  return copy_nodes(copy, context) &&
         copy_tensors(copy, context, self->count > 1 && host_shows_ends(context));
}

snapshot* snapshot_take(TfLiteContext* context, int32_t subgraph_count) {
  snapshot* self = calloc(1, sizeof *self + subgraph_count * sizeof(subgraph_copy));
  if (self == NULL) return NULL;
  self->offered = context;
  self->count = subgraph_count;
  bool is_whole = true;
  for (int32_t i = 0; is_whole && i < subgraph_count; i++) {
    TfLiteContext* found;
    if (!(is_whole = context->AcquireSubgraphContext(context, i, &found) == HOST_OK)) break;
    is_whole = copy_subgraph(self, i, found);
    context->ReleaseSubgraphContext(context, i);
  }
  if (is_whole) return self;
  snapshot_free(self);
  return NULL;
}

void snapshot_free(snapshot* self) {
  for (int32_t i = 0; self != NULL && i < self->count; i++) {
    free(self->subgraphs[i].plan);
    free(self->subgraphs[i].nodes);
    free(self->subgraphs[i].registrations);
    free(self->subgraphs[i].storage);
  }
  free(self);
}
