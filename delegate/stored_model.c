#include "delegate/stored_model.h"

#include <stdlib.h>
#include <string.h>

#include "delegate/model_key.h"
#include "delegate/programs.h"
#include "delegate/python.h"
#include "delegate/tensors.h"

// In memory a store keeps packed weights, which may be a few times the stored ones, and plans.
enum { MAX_WEIGHT_GROWTH = 4, SPARE_BYTES = 16 << 20 };

static shim_store* open_store(const shim_spans* constants, const char* folder, shim_digest* key) {
  uint64_t bytes = 0;
  for (size_t i = 0; i < constants->count; i++) {
    runtime->shim_digest_add(key, constants->spans[i].data, constants->spans[i].size);
    bytes += constants->spans[i].size;
  }
  if (folder != NULL) return runtime->shim_store_open(folder, *key);
  return runtime->shim_store_open_in_memory(*key, bytes * MAX_WEIGHT_GROWTH + SPARE_BYTES);
}

static void find_claims(stored_model* self) {
  // Python words its report only when that is to be logged.
  const bool has_reports = runtime->shim_setting_log() >= SHIM_LOG_INFO;
  self->claims_id = self->id;
  runtime->shim_digest_add(&self->claims_id, &has_reports, sizeof has_reports);
  if (self->is_write_only) return;
  shim_blob* found = runtime->shim_store_find(self->store, self->claims_id, &(const void*){0});
  if (found == NULL) return;
  self->is_warm = true;
  self->claims = runtime->shim_blob_data(found);
  self->claims_size = runtime->shim_blob_size(found);
}

stored_model* stored_model_open(TfLiteContext* context, const host_identity* host,
                                const delegate_options* options) {
  stored_model* self = calloc(1, sizeof *self + host->subgraph_count * sizeof(void*));
  if (self == NULL) return NULL;
  self->references = 1;
  self->host = *host;
  self->subgraph = -1;
  self->is_write_only = runtime->client.ignore_stores(false);
  runtime->client.ignore_stores(self->is_write_only);
  if ((self->graphs = snapshot_take(context, host->subgraph_count)) == NULL ||
      (self->constants = find_constants(self->graphs)).spans == NULL ||
      (self->store = open_store(&self->constants, options->cache_folder, &self->id)) == NULL) {
    stored_model_release(self);
    return NULL;
  }
  runtime->shim_digest_add(&self->id, &options->digest, sizeof options->digest);
  runtime->shim_digest_settings(&self->id);
  digest_graphs(&self->id, self->graphs, &self->constants, host);
  find_claims(self);
  return self;
}

stored_model* stored_model_retain(stored_model* self) {
  self->references++;
  return self;
}

void stored_model_release(stored_model* self) {
  if (self == NULL || --self->references > 0) return;
  for (int32_t i = 0; i < self->host.subgraph_count; i++) python_release(self->recalled[i]);
  if (!self->is_warm) free(self->claims);
  runtime->shim_store_close(self->store);
  free(self->constants.spans);
  snapshot_free(self->graphs);
  free(self);
}

// Claims. Each is a header, the array of its nodes, and its two texts.

typedef struct {
  int32_t subgraph;
  uint32_t size;  // In all.
} claim_header;

static size_t array_bytes(const TfLiteIntArray* nodes) {
  return sizeof *nodes + nodes->size * sizeof(int32_t);
}

static void read_claim(stored_model* self) {
  const claim_header* header = (const void*)(self->claims + self->next_claim);
  self->has_claim = self->next_claim < self->claims_size && header->subgraph == self->subgraph;
  if (!self->has_claim) return;
  self->next_claim += header->size;
  delegate_claim* claim = &self->claim;
  claim->nodes = (const TfLiteIntArray*)(header + 1);
  claim->notes = (const char*)claim->nodes + array_bytes(claim->nodes);
  claim->report = strchr(claim->notes, '\0') + 1;
  self->claim_id = self->id;
  runtime->shim_digest_add(&self->claim_id, &self->subgraph, sizeof self->subgraph);
  digest_text(&self->claim_id, claim->notes);
}

bool stored_model_advance(stored_model* self, const TfLiteContext* context) {
  int32_t index = self->subgraph + 1;
  while (index < self->graphs->count && self->graphs->subgraphs[index].original != context) index++;
  if (index == self->graphs->count) return false;
  self->subgraph = index;
  self->has_claim = false;
  if (self->is_warm) read_claim(self);
  return true;
}

void stored_model_note(stored_model* self, const delegate_claim* claim) {
  size_t size = sizeof(claim_header) + array_bytes(claim->nodes) + strlen(claim->notes) +
                strlen(claim->report) + 2;
  size += -size % sizeof(int32_t);
  char* claims = realloc(self->claims, self->claims_size + size);
  if (claims == NULL) return;
  char* next = memset(claims + self->claims_size, 0, size);
  next = mempcpy(next, &(claim_header){self->subgraph, size}, sizeof(claim_header));
  next = mempcpy(next, claim->nodes, array_bytes(claim->nodes));
  strcpy(stpcpy(next, claim->notes) + 1, claim->report);
  self->claims = claims;
  self->claims_size += size;
  read_claim(self);
}

void stored_model_store_claims(const stored_model* self) {
  if (self->is_warm) return;
  runtime->shim_store_put(self->store, self->claims_id, self->claims, self->claims_size);
}

shim_digest stored_model_partition_id(const stored_model* self, const TfLiteIntArray* nodes) {
  shim_digest id = self->claim_id;
  runtime->shim_digest_add(&id, nodes, array_bytes(nodes));
  return id;
}

// Programs. All of a partition's have its id.

typedef struct {
  shim_digest compilation;  // Zeros for none.
  // The delegate_program follows, without its pointers.
} program_header;

static bool store_compilation(const stored_model* self, const delegate_program* program,
                              shim_digest* id) {
  shim_shape* inputs = malloc(program->input_count * sizeof *inputs);
  for (uint32_t i = 0; inputs != NULL && i < program->input_count; i++) {
    inputs[i] = binding_operand_shape(&program->bindings[i]);
  }
  const bool is_stored = inputs != NULL && program->ours != NULL &&
                         runtime->shim_compilation_store(program->compilation, inputs, self->store,
                                                         &self->constants, id);
  free(inputs);
  return is_stored;
}

void stored_model_store_program(const stored_model* self, shim_digest partition,
                                const delegate_program* program) {
  const size_t size = sizeof(program_header) + program_size(program);
  program_header* header = calloc(1, size);
  if (header != NULL &&
      (program->compilation == NULL || store_compilation(self, program, &header->compilation))) {
    delegate_program* stored = memcpy(header + 1, program, program_size(program));
    memset(stored, 0, offsetof(delegate_program, kept_executions));
    runtime->shim_store_put(self->store, partition, header, size);
  }
  free(header);
}

static delegate_program* restore(const stored_model* self, const program_header* header) {
  const delegate_program* stored = (const void*)(header + 1);
  delegate_program* program = malloc(program_size(stored));
  if (program == NULL) return NULL;
  memcpy(program, stored, program_size(stored));
  if (shim_digest_equals(header->compilation, (shim_digest){0})) return program;
  program->nnapi = runtime_functions();
  program->ours = &runtime->client;
  program->compilation =
      runtime->shim_compilation_restore(self->store, &self->constants, header->compilation);
  if (program->compilation != NULL) return program;
  free(program);
  return NULL;
}

delegate_program* stored_model_restore_program(const stored_model* self, shim_digest partition,
                                               const TfLiteContext* context) {
  if (self->is_write_only) return NULL;
  const void* cursor = NULL;
  for (shim_blob* found; (found = runtime->shim_store_find(self->store, partition, &cursor));) {
    const program_header* header = runtime->shim_blob_data(found);
    if (!program_fits((const delegate_program*)(header + 1), context)) continue;
    delegate_program* program = restore(self, header);
    if (program != NULL) return program;
  }
  return NULL;
}
