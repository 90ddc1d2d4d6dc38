#include "delegate/variables.h"

#include <stdlib.h>
#include <string.h>

#define VALUE_ALIGNMENT 64
#define ANY_NUMBER (-1)

// Its address marks our tensors. They have neither type nor shape, so hosts do not list them, and
// their zero point is the variable's number.
static const char name[] = "nnapi_shim_variable";

static const TfLiteTensor* find(const TfLiteContext* home, int32_t number) {
  for (size_t i = home != NULL ? home->tensor_count : 0; i-- > 0;) {
    const TfLiteTensor* tensor = &home->tensors[i];
    if (tensor->name == name && (number == ANY_NUMBER || tensor->zero_point == number)) {
      return tensor;
    }
  }
  return NULL;
}

TfLiteContext* variables_home(TfLiteContext* context) {
  TfLiteContext* first;
  if (!host_opens_subgraphs(context) ||
      context->AcquireSubgraphContext(context, 0, &first) != HOST_OK) {
    return NULL;
  }
  context->ReleaseSubgraphContext(context, 0);
  return first;
}

bool variable_exists(TfLiteContext* context, int32_t number) {
  return find(variables_home(context), number) != NULL;
}

static bool create(TfLiteContext* home, const delegate_variable* variable, const char* value) {
  void* data;
  if (home == NULL || posix_memalign(&data, VALUE_ALIGNMENT, variable->size) != 0) return false;
  int index;
  if (home->AddTensors(home, 1, &index) != HOST_OK) {
    free(data);
    return false;
  }
  memset(mempcpy(data, value, variable->value_size), 0, variable->size - variable->value_size);
  TfLiteTensor* tensor = &home->tensors[index];
  tensor->name = name;
  tensor->zero_point = variable->number;
  tensor->allocation = HOST_ALLOCATION_DYNAMIC;
  tensor->data = data;
  tensor->bytes = variable->size;
  return true;
}

bool variables_create(TfLiteContext* context, const delegate_claim* claim) {
  TfLiteContext* home = variables_home(context);
  delegate_variable variable;
  for (size_t at = 0; at < claim->variables_size; at += sizeof variable + variable.value_size) {
    memcpy(&variable, claim->variables + at, sizeof variable);
    const char* value = claim->variables + at + sizeof variable;
    if (find(home, variable.number) == NULL && !create(home, &variable, value)) return false;
  }
  return true;
}

void variables_keep_order(TfLiteContext* context, const TfLiteDelegate* delegate) {
  TfLiteIntArray* plan;
  if (!variable_exists(context, ANY_NUMBER)) return;
  if (context->GetExecutionPlan(context, &plan) != HOST_OK) return;
  for (int32_t i = 0; i < plan->size; i++) {
    TfLiteNode* node;
    TfLiteRegistration* registration;
    if (context->GetNodeAndRegistration(context, plan->data[i], &node, &registration) == HOST_OK) {
      node->has_side_effect |= node->delegate == delegate;
    }
  }
}

void* variable_data(const TfLiteContext* home, int32_t number, size_t size) {
  const TfLiteTensor* tensor = find(home, number);
  return tensor != NULL && tensor->bytes == size ? tensor->data : NULL;
}
