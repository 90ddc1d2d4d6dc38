#include "delegate/model_key.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/stat.h>

#include "delegate/python.h"

#define ADD_NUMBERS(digest, ...) \
  runtime->shim_digest_add(digest, (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}))

// Of either kind: both have items of four bytes.
#define ADD_ARRAY(digest, array) \
  runtime->shim_digest_add(digest, array, (array) != NULL ? 4 + 4 * (size_t)(array)->size : 0)

void digest_text(shim_digest* digest, const char* text) {
  runtime->shim_digest_add(digest, text, text != NULL ? strlen(text) : 0);
}

// Tensors

// The pointer is garbage if there is no quantisation.
static void add_quantization(shim_digest* digest, const TfLiteTensor* tensor) {
  if (tensor->quantization_type == HOST_QUANTIZATION_AFFINE) {
    const TfLiteAffineQuantization* affine = tensor->quantization;
    ADD_ARRAY(digest, affine->scales);
    ADD_ARRAY(digest, affine->zero_points);
    ADD_NUMBERS(digest, affine->axis);
  } else if (tensor->quantization_type == HOST_QUANTIZATION_BLOCKWISE) {
    runtime->shim_digest_add(digest, tensor->quantization, sizeof(TfLiteBlockwiseQuantization));
  }
}

static void add_sparsity(shim_digest* digest, const TfLiteSparsity* sparsity) {
  ADD_ARRAY(digest, sparsity->traversal_order);
  ADD_ARRAY(digest, sparsity->block_map);
  for (int32_t i = 0; i < sparsity->level_count; i++) {
    const TfLiteDimensionMetadata* level = &sparsity->levels[i];
    ADD_NUMBERS(digest, level->is_compressed, level->dense_size);
    if (!level->is_compressed) continue;
    ADD_ARRAY(digest, level->segments);
    ADD_ARRAY(digest, level->indices);
  }
}

static void add_tensor(shim_digest* digest, const TfLiteTensor* tensor,
                       const model_constants* constants) {
  ADD_NUMBERS(digest, tensor->type, tensor->allocation, tensor->is_variable,
              tensor->quantization_type, tensor->sparsity != NULL, tensor->data != NULL,
              constants_number(constants, tensor));
  ADD_ARRAY(digest, tensor->dims);
  ADD_ARRAY(digest, tensor->dims_signature);
  if (tensor->quantization != NULL) add_quantization(digest, tensor);
  if (tensor->sparsity != NULL) add_sparsity(digest, tensor->sparsity);
}

// Nodes. Hosts leave garbage between the fields of their options, and in an array's spare items.

typedef struct {
  int32_t builtin_code;
  enum { FIELD_NUMBER, FIELD_ARRAY, FIELD_TEXT, FIELD_BYTES } form;
  uint16_t offset, length_offset, item_size;
  // The struct has it if the host is of this release, or the node of this version.
  host_release release;
  int32_t version;
} option_field;

// By their builtins' codes.
static const option_field option_fields[] = {
#include "option_fields.inc"
};

static void add_field(shim_digest* digest, const option_field* field, const char* options) {
  const char* data = options + field->offset;
  size_t size = field->item_size;
  if (field->form == FIELD_TEXT || field->form == FIELD_BYTES) data = *(const char* const*)data;
  if (field->form == FIELD_TEXT) size = data != NULL ? strlen(data) : 0;
  if (field->form == FIELD_BYTES || field->form == FIELD_ARRAY) {
    const size_t length = *(const uint32_t*)(options + field->length_offset);
    const size_t room = field->length_offset - field->offset;
    size = field->form == FIELD_BYTES ? length : length * size < room ? length * size : room;
  }
  runtime->shim_digest_add(digest, data, data != NULL ? size : 0);
}

static void add_node(shim_digest* digest, const TfLiteNode* node,
                     const TfLiteRegistration* registration, host_release release) {
  const int32_t code = registration->builtin_code;
  ADD_NUMBERS(digest, code, registration->version, node->builtin_data != NULL);
  ADD_ARRAY(digest, node->inputs);
  ADD_ARRAY(digest, node->outputs);
  ADD_ARRAY(digest, node->intermediates);
  if (code == HOST_BUILTIN_CUSTOM) {
    digest_text(digest, registration->custom_name);
    const size_t size = node->custom_data != NULL ? node->custom_data_size : 0;
    runtime->shim_digest_add(digest, node->custom_data, size);
  }
  const option_field* end = option_fields + sizeof option_fields / sizeof *option_fields;
  for (const option_field* field = option_fields; field < end && field->builtin_code <= code;
       field++) {
    const bool exists = release >= field->release || registration->version >= field->version;
    if (field->builtin_code == code && exists && node->builtin_data != NULL) {
      add_field(digest, field, node->builtin_data);
    }
  }
}

// The whole

void digest_partitions(shim_digest* digest, const snapshot* model, int32_t subgraph,
                       const TfLiteIntArray* nodes) {
  TfLiteContext *offered = model->offered, *context;
  if (offered->AcquireSubgraphContext(offered, subgraph, &context) != HOST_OK) return;
  TfLiteDelegateParams* partitions;
  int count = 0;
  if (nodes->size > 0) context->PreviewDelegatePartitioning(context, nodes, &partitions, &count);
  for (int i = 0; i < count; i++) {
    ADD_ARRAY(digest, partitions[i].nodes);
    ADD_ARRAY(digest, partitions[i].outputs);
  }
  offered->ReleaseSubgraphContext(offered, subgraph);
}

static void add_subgraph(shim_digest* digest, const subgraph_copy* subgraph,
                         const model_constants* constants, host_release release) {
  const host_subgraph* members = &subgraph->members;
  const TfLiteContext* context = &members->context;
  const int32_t threads = context->recommended_num_threads;
  ADD_NUMBERS(digest, context->tensor_count, subgraph->plan->size, members->is_consistent,
              threads > 0 ? threads : -(int64_t)runtime->shim_setting_threads(),
              context->allow_fp32_relax_to_fp16);
  const host_vector inputs = members->inputs, outputs = members->outputs;
  runtime->shim_digest_add(digest, inputs.begin, inputs.end - inputs.begin);
  runtime->shim_digest_add(digest, outputs.begin, outputs.end - outputs.begin);
  for (size_t i = 0; i < context->tensor_count; i++) {
    add_tensor(digest, &context->tensors[i], constants);
  }
  for (int32_t i = 0; i < subgraph->plan->size; i++) {
    add_node(digest, &subgraph->nodes[i], &subgraph->registrations[i], release);
  }
}

static bool host_has_python;

// At load, since we may start one ourselves.
__attribute__((constructor)) static void look_for_python(void) {
  host_has_python = dlsym(RTLD_DEFAULT, "Py_IsInitialized") != NULL;
}

void digest_graphs(shim_digest* digest, const snapshot* model, const model_constants* constants,
                   const host_identity* host) {
  // Another host may cut the same nodes into other partitions. Its own name may be relative.
  struct stat library = {0};
  if (stat(host->library, &library) != 0) stat("/proc/self/exe", &library);
  ADD_NUMBERS(digest, host->release, library.st_size, host_has_python, model->count);
  for (int32_t i = 0; i < model->count; i++) {
    add_subgraph(digest, &model->subgraphs[i], constants, host->release);
    digest_partitions(digest, model, i, model->subgraphs[i].plan);
  }
}
