#include "delegate/constants.h"

#include <stdlib.h>

#include "delegate/python.h"

enum { HUGE_TABLE_BYTES = 64 << 20 };

static bool has_contents(const TfLiteTensor* tensor) {
  return tensor != NULL && tensor->allocation == HOST_ALLOCATION_CONSTANT && tensor->data != NULL;
}

static int by_place(const void* a, const void* b) {
  const shim_span *left = a, *right = b;
  if (left->data != right->data) return (uintptr_t)left->data > (uintptr_t)right->data ? 1 : -1;
  return (left->size > right->size) - (left->size < right->size);
}

static shim_spans find_places(const snapshot* model) {
  size_t tensors = 0, count = 0, distinct = 0;
  for (int32_t i = 0; i < model->count; i++) {
    tensors += model->subgraphs[i].members.context.tensor_count;
  }
  shim_span* spans = malloc((tensors + 1) * sizeof *spans);
  if (spans == NULL) return (shim_spans){0};
  for (int32_t i = 0; i < model->count; i++) {
    const TfLiteContext* context = &model->subgraphs[i].members.context;
    for (size_t j = 0; j < context->tensor_count; j++) {
      const TfLiteTensor* tensor = &context->tensors[j];
      if (has_contents(tensor)) spans[count++] = (shim_span){tensor->data, tensor->bytes};
    }
  }
  qsort(spans, count, sizeof *spans, by_place);
  for (size_t i = 0; i < count; i++) {
    if (distinct == 0 || by_place(&spans[distinct - 1], &spans[i])) spans[distinct++] = spans[i];
  }
  return (shim_spans){spans, distinct};
}

int64_t constants_number(const model_constants* self, const TfLiteTensor* tensor) {
  if (!has_contents(tensor)) return -1;
  const shim_span sought = {tensor->data, tensor->bytes}, *spans = self->places.spans;
  return (shim_span*)bsearch(&sought, spans, self->places.count, sizeof sought, by_place) - spans;
}

// NULL if it has none of this index.
static const TfLiteTensor* tensor_of(const subgraph_copy* subgraph, int32_t index) {
  const TfLiteContext* context = &subgraph->members.context;
  return (size_t)index < context->tensor_count ? &context->tensors[index] : NULL;
}

static const TfLiteTensor* block_scales(const subgraph_copy* subgraph, const TfLiteTensor* tensor) {
  const bool has_blocks = tensor && tensor->quantization_type == HOST_QUANTIZATION_BLOCKWISE;
  const TfLiteBlockwiseQuantization* blocks = has_blocks ? tensor->quantization : NULL;
  return blocks != NULL ? tensor_of(subgraph, blocks->scales) : NULL;
}

static bool is_table(int32_t builtin_code, int32_t position) {
  return (builtin_code == HOST_BUILTIN_GATHER && position == 0) ||
         (builtin_code == HOST_BUILTIN_EMBEDDING_LOOKUP && position == 1);
}

static void keep_only_tables(model_constants* self, const subgraph_copy* subgraph) {
  for (int32_t node = 0; node < subgraph->plan->size; node++) {
    const TfLiteIntArray* inputs = subgraph->nodes[node].inputs;
    for (int32_t i = 0; i < inputs->size; i++) {
      const int64_t number = constants_number(self, tensor_of(subgraph, inputs->data[i]));
      if (number >= 0)
        self->is_by_place[number] &= is_table(subgraph->registrations[node].builtin_code, i);
    }
  }
}

static shim_digest digest_of(const model_constants* self, size_t number) {
  const shim_span* place = &self->places.spans[number];
  if (self->is_by_place[number]) return (shim_digest){{(uintptr_t)place->data, place->size}};
  shim_digest digest = {0};
  runtime->shim_digest_add(&digest, place->data, place->size);
  return digest;
}

bool constants_read(model_constants* self, const snapshot* model, bool in_process) {
  self->places = find_places(model);
  const size_t count = self->places.count;
  self->digests = calloc(count + 1, sizeof *self->digests);
  self->is_by_place = calloc(count + 1, sizeof *self->is_by_place);
  if (self->places.spans == NULL || self->digests == NULL || self->is_by_place == NULL)
    return false;
  for (size_t i = 0; i < count; i++) {
    self->is_by_place[i] = in_process && self->places.spans[i].size >= HUGE_TABLE_BYTES;
  }
  for (int32_t i = 0; i < model->count; i++) keep_only_tables(self, &model->subgraphs[i]);
  for (size_t i = 0; i < count; i++) {
    self->digests[i] = digest_of(self, i);
    if (!self->is_by_place[i]) self->hashed_bytes += self->places.spans[i].size;
  }
  return true;
}

void constants_free(model_constants* self) {
  free(self->places.spans);
  free(self->digests);
  free(self->is_by_place);
}

static bool is_unchanged(const model_constants* self, const TfLiteTensor* tensor,
                         bool* is_checked) {
  const int64_t number = constants_number(self, tensor);
  if (number < 0 || is_checked[number]) return true;
  is_checked[number] = true;
  return shim_digest_equals(digest_of(self, number), self->digests[number]);
}

bool constants_are_unchanged(const model_constants* self, const subgraph_copy* subgraph,
                             const TfLiteIntArray* nodes) {
  bool* is_checked = calloc(self->places.count + 1, sizeof *is_checked);
  bool are_unchanged = is_checked != NULL;
  for (const int32_t* node = nodes->data; node < nodes->data + nodes->size; node++) {
    const TfLiteIntArray* inputs = subgraph->nodes[*node].inputs;
    for (int32_t i = 0; are_unchanged && i < inputs->size; i++) {
      const TfLiteTensor* input = tensor_of(subgraph, inputs->data[i]);
      are_unchanged = is_unchanged(self, input, is_checked) &&
                      is_unchanged(self, block_scales(subgraph, input), is_checked);
    }
  }
  free(is_checked);
  return are_unchanged;
}
