#include "nnapi_shim/csrc/bridge/stored_compilation.h"

#include <stdlib.h>
#include <string.h>

#include "nnapi_shim/csrc/api/compilation.h"
#include "nnapi_shim/csrc/api/extents.h"
#include "nnapi_shim/csrc/runtime/loader.h"

// The record is a header, a stored_blob for each constant and then for the image, and a stored_port
// for each input and output. It and the blobs have their digests for ids, so each is stored once.
typedef struct {
  uint32_t input_count, output_count;
  uint64_t blob_count;
} header;

typedef struct {
  shim_digest id;
  int64_t span;  // That holds it, or -1 if the store does.
  uint64_t offset, size;
} stored_blob;

typedef struct {
  shim_port declared;
  shim_shape planned;
} stored_port;

static stored_blob* blobs_of(const header* record) { return (stored_blob*)(record + 1); }

static stored_port* ports_of(const header* record) {
  return (stored_port*)(blobs_of(record) + record->blob_count);
}

// Storing

static int compare_to_span(const void* address, const void* member) {
  const shim_span* span = member;
  const uintptr_t sought = (uintptr_t)address, start = (uintptr_t)span->data;
  return (sought >= start + span->size) - (sought < start);
}

static bool find_in_spans(shim_blob* blob, const shim_spans* lent, stored_blob* place) {
  const char* data = shim_blob_data(blob);
  const shim_span* span = bsearch(data, lent->spans, lent->count, sizeof *span, compare_to_span);
  if (span == NULL || shim_blob_size(blob) > (size_t)(span->data + span->size - data)) return false;
  *place = (stored_blob){{{0}}, span - lent->spans, data - span->data, shim_blob_size(blob)};
  return true;
}

// Adds a reference to `records`, unless the blob is lent. False if memory runs out.
static bool place_blob(shim_blob* blob, const shim_spans* lent, stored_blob* place,
                       shim_record* records, size_t* count) {
  if (!shim_blob_is_borrowed(blob)) {
    shim_blob_retain(blob);
  } else if (find_in_spans(blob, lent, place)) {
    return true;
  } else if ((blob = shim_blob_copy(shim_blob_data(blob), shim_blob_size(blob))) == NULL) {
    return false;
  }
  *place = (stored_blob){.id = shim_blob_digest(blob), .span = -1};
  records[(*count)++] = (shim_record){.id = place->id, .bytes = blob};
  return true;
}

// With the blobs yet to be placed.
static shim_blob* describe(const ANeuralNetworksModel* model, const shim_cached_plan* cached) {
  const header counts = {model->input_count, model->output_count, cached->plan->constant_count + 1};
  const uint32_t inputs = model->input_count, ports = inputs + model->output_count;
  shim_blob* bytes = shim_blob_create(sizeof counts + counts.blob_count * sizeof(stored_blob) +
                                      ports * sizeof(stored_port));
  if (bytes == NULL) return NULL;
  stored_port* stored = ports_of(memcpy(shim_blob_data(bytes), &counts, sizeof counts));
  for (uint32_t i = 0; i < ports; i++) {
    stored[i].declared.code = model->ports[i].code;
    stored[i].declared.element_size = model->ports[i].element_size;
    stored[i].declared.shape = model->ports[i].shape;
    stored[i].planned = i < inputs ? cached->inputs[i].shape : cached->outputs[i - inputs];
  }
  return bytes;
}

static bool store_plan(const ANeuralNetworksModel* model, const shim_cached_plan* cached,
                       shim_store* store, const shim_spans* lent, shim_digest* id) {
  const shim_plan* plan = cached->plan;
  shim_record* records = calloc(plan->constant_count + 2, sizeof *records);
  shim_blob* description = records ? describe(model, cached) : NULL;
  bool is_stored = description != NULL;
  size_t count = 0;
  for (size_t i = 0; is_stored && i <= plan->constant_count; i++) {
    shim_blob* blob = i < plan->constant_count ? plan->constants[i] : plan->image;
    is_stored = place_blob(blob, lent, blobs_of(shim_blob_data(description)) + i, records, &count);
  }
  if (description != NULL) {
    records[count++] =
        (shim_record){.id = *id = shim_blob_digest(description), .bytes = description};
  }
  is_stored = is_stored && shim_store_add(store, records, count);
  for (size_t i = 0; i < count; i++) shim_blob_release(records[i].bytes);
  free(records);
  return is_stored;
}

bool shim_compilation_store(ANeuralNetworksCompilation* compilation, const shim_shape* inputs,
                            shim_store* store, const shim_spans* lent, bool knows_gpu,
                            shim_digest* id) {
  shim_cached_plan* cached = shim_compilation_find_plan(compilation, inputs);
  const bool is_stored = cached != NULL && (cached->plan->programs == NULL || knows_gpu) &&
                         store_plan(compilation->model, cached, store, lent, id);
  shim_release(cached);
  return is_stored;
}

// Watching

void shim_plan_watch(shim_plan* plan, shim_store* store) {
  shim_store_retain(plan->store = store);
  plan->close_store = shim_store_close;
}

bool shim_plan_is_spoilt(const shim_plan* plan) {
  return plan != NULL && plan->store != NULL && shim_store_is_spoilt(plan->store);
}

// Restoring

static shim_blob* fetch_blob(const stored_blob* place, shim_store* store, const shim_spans* lent) {
  if (place->span >= 0) {
    return shim_blob_borrow(lent->spans[place->span].data + place->offset, place->size);
  }
  shim_blob* blob = shim_store_find(store, place->id, NULL);
  if (blob != NULL) shim_blob_retain(blob);
  return blob;
}

// It reads only the image.
static bool serves(const header* record, shim_store* store, const shim_shape* inputs) {
  const uint32_t count = record->input_count;
  shim_blob* image = shim_store_find(store, blobs_of(record)[record->blob_count - 1].id, NULL);
  shim_value* planned = image ? malloc(2 * count * sizeof *planned) : NULL;
  if (planned == NULL) return false;
  for (uint32_t i = 0; i < count; i++) {
    planned[i] = (shim_value){ports_of(record)[i].planned, SHIM_NO_BYTES, 0};
    planned[count + i] = (shim_value){inputs[i], SHIM_NO_BYTES, 0};
  }
  const shim_plan unloaded = {.header = shim_blob_data(image)};
  const bool answer = shim_plan_serves(&unloaded, planned, planned + count, count);
  free(planned);
  return answer;
}

static shim_plan* load_plan(const header* record, shim_store* store, const shim_spans* lent) {
  shim_blob** blobs = calloc(record->blob_count, sizeof *blobs);
  size_t count = 0;
  while (blobs != NULL && count < record->blob_count &&
         (blobs[count] = fetch_blob(blobs_of(record) + count, store, lent)) != NULL) {
    count++;
  }
  shim_plan* plan = NULL;
  if (count == record->blob_count) {
    shim_blob* image = blobs[count - 1];
    plan = shim_plan_load(shim_blob_data(image), shim_blob_size(image), blobs, count - 1);
  }
  while (count > 0) shim_blob_release(blobs[--count]);
  free(blobs);
  if (plan == NULL || shim_plan_upload(plan).status == SHIM_RUN_OK) return plan;
  shim_plan_release(plan);
  return NULL;
}

static void clean_up_model(void* model) { (void)model; }

// Executions need only its ports, which follow it in memory.
static ANeuralNetworksModel* restore_model(const header* record) {
  const uint32_t count = record->input_count + record->output_count;
  ANeuralNetworksModel* model =
      shim_object_create(sizeof *model + count * sizeof(shim_port), clean_up_model);
  if (model == NULL) return NULL;
  model->state = SHIM_FINISHED;
  model->input_count = record->input_count;
  model->output_count = record->output_count;
  model->ports = (shim_port*)(model + 1);
  for (uint32_t i = 0; i < count; i++) model->ports[i] = ports_of(record)[i].declared;
  return model;
}

ANeuralNetworksCompilation* shim_compilation_restore(shim_store* store, const shim_spans* lent,
                                                     shim_digest id, const shim_shape* inputs) {
  shim_blob* bytes = shim_store_find(store, id, NULL);
  if (bytes == NULL || !serves(shim_blob_data(bytes), store, inputs)) return NULL;
  const header* record = shim_blob_data(bytes);
  const uint32_t count = record->input_count + record->output_count;
  shim_plan* plan = load_plan(record, store, lent);
  ANeuralNetworksModel* model = plan ? restore_model(record) : NULL;
  shim_shape* shapes = model ? calloc(count, sizeof *shapes) : NULL;
  ANeuralNetworksCompilation* compilation = NULL;
  if (shapes != NULL) {
    for (uint32_t i = 0; i < count; i++) shapes[i] = ports_of(record)[i].planned;
    compilation = shim_compilation_of_plan(model, plan, shapes);
  }
  free(shapes);
  shim_release(model);
  shim_plan_release(plan);
  return compilation;
}
