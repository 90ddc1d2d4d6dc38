#include "delegate/stored_model.h"

#include <stdlib.h>
#include <string.h>

#include "delegate/model_key.h"
#include "delegate/python.h"

// In memory a store keeps packed weights, which may be a few times the stored ones, and plans.
enum { MAX_WEIGHT_GROWTH = 4, SPARE_BYTES = 16 << 20 };

static shim_store* open_store(const model_constants* constants, const char* folder,
                              shim_digest* key) {
  runtime->shim_digest_add(key, constants->digests, constants->places.count * sizeof *key);
  if (folder != NULL) return runtime->shim_store_open(folder, *key);
  const uint64_t budget = constants->hashed_bytes * MAX_WEIGHT_GROWTH + SPARE_BYTES;
  return runtime->shim_store_open_in_memory(*key, budget);
}

// A claim is a header, the array of its nodes, its variables, and its two texts.
typedef struct {
  int32_t subgraph;
  uint32_t size;  // In all.
  uint32_t variables_size;
  shim_digest partitions;
} claim_header;

static shim_digest partitions_of(const stored_model* self, const claim_header* claim) {
  shim_digest digest = {0};
  digest_partitions(&digest, self->graphs, claim->subgraph, (const TfLiteIntArray*)(claim + 1));
  return digest;
}

static bool host_agrees(const stored_model* self, const char* claims, size_t size) {
  for (const char* next = claims; next < claims + size;) {
    const claim_header* claim = (const void*)next;
    if (!shim_digest_equals(claim->partitions, partitions_of(self, claim))) return false;
    next += claim->size;
  }
  return true;
}

static void find_claims(stored_model* self) {
  // Python words its report only when that is to be logged.
  const bool has_reports = runtime->shim_setting_log() >= SHIM_LOG_INFO;
  self->claims_id = self->id;
  runtime->shim_digest_add(&self->claims_id, &has_reports, sizeof has_reports);
  if (self->is_write_only) return;
  const void* cursor = NULL;
  for (shim_blob* found;
       (found = runtime->shim_store_find(self->store, self->claims_id, &cursor));) {
    if (!host_agrees(self, runtime->shim_blob_data(found), runtime->shim_blob_size(found)))
      continue;
    const size_t size = runtime->shim_blob_size(found);
    if ((self->claims = malloc(size)) == NULL) return;  // A copy, as the store may be spoilt.
    memcpy(self->claims, runtime->shim_blob_data(found), self->claims_size = size);
    self->is_warm = true;
    return;
  }
}

stored_model* stored_model_open(TfLiteContext* context, const host_identity* host,
                                const delegate_options* options) {
  stored_model* self = calloc(1, sizeof *self + host->subgraph_count * sizeof(void*));
  if (self == NULL) return NULL;
  self->references = 1;
  self->host = *host;
  self->subgraph = -1;
  self->is_in_memory = options->request.cache_folder == NULL;
  self->is_write_only = runtime->client.ignore_stores(false);
  runtime->client.ignore_stores(self->is_write_only);
  if ((self->graphs = snapshot_take(context, host->subgraph_count)) == NULL ||
      !constants_read(&self->constants, self->graphs, self->is_in_memory) ||
      (self->store = open_store(&self->constants, options->request.cache_folder, &self->id)) ==
          NULL) {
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
  free(self->claims);
  runtime->shim_store_close(self->store);
  constants_free(&self->constants);
  snapshot_free(self->graphs);
  free(self);
}

// Claims

static void read_claim(stored_model* self) {
  if (self->next_claim == self->claims_size) return;
  const claim_header* header = (const void*)(self->claims + self->next_claim);
  if (!(self->has_claim = header->subgraph == self->subgraph)) return;
  self->next_claim += header->size;
  delegate_claim* claim = &self->claim;
  claim->nodes = (const TfLiteIntArray*)(header + 1);
  claim->variables = (const char*)claim->nodes + host_array_bytes(claim->nodes);
  claim->variables_size = header->variables_size;
  claim->notes = claim->variables + claim->variables_size;
  claim->report = strchr(claim->notes, '\0') + 1;
  self->claim_id = self->id;
  runtime->shim_digest_add(&self->claim_id, &self->subgraph, sizeof self->subgraph);
  digest_text(&self->claim_id, claim->notes);
}

bool stored_model_advance(stored_model* self, TfLiteContext* context) {
  int32_t index = self->subgraph + 1;
  while (index < self->graphs->count && self->graphs->subgraphs[index].original != context) index++;
  if (index == self->graphs->count) return false;
  self->graphs->offered = context;
  self->subgraph = index;
  self->has_claim = false;
  if (self->is_warm) read_claim(self);
  return self->has_claim || !self->is_warm;
}

void stored_model_note(stored_model* self, const delegate_claim* claim) {
  size_t size = sizeof(claim_header) + host_array_bytes(claim->nodes) + claim->variables_size +
                strlen(claim->notes) + strlen(claim->report) + 2;
  size += -size % _Alignof(claim_header);
  char* claims = size <= UINT32_MAX ? realloc(self->claims, self->claims_size + size) : NULL;
  if (claims == NULL) return;
  claim_header* header = memset(claims + self->claims_size, 0, size);
  char* next = mempcpy(header + 1, claim->nodes, host_array_bytes(claim->nodes));
  next = mempcpy(next, claim->variables, claim->variables_size);
  strcpy(stpcpy(next, claim->notes) + 1, claim->report);
  header->subgraph = self->subgraph;
  header->size = size;
  header->variables_size = claim->variables_size;
  header->partitions = partitions_of(self, header);
  self->claims = claims;
  self->claims_size += size;
  read_claim(self);
}

void stored_model_store_claims(const stored_model* self) {
  if (self->is_warm) return;
  runtime->shim_store_put(self->store, self->claims_id, self->claims, self->claims_size);
}
