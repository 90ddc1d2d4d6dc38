#include "nnapi_shim/csrc/api/plan_cache.h"

#include <string.h>

#include "nnapi_shim/csrc/api/compilation.h"
#include "nnapi_shim/csrc/api/extents.h"
#include "nnapi_shim/csrc/api/shape.h"
#include "nnapi_shim/csrc/base/thread.h"
#include "nnapi_shim/csrc/bridge/backend.h"
#include "nnapi_shim/csrc/bridge/stored_compilation.h"
#include "nnapi_shim/csrc/runtime/loader.h"

// For all but the newest entry. Each counts for at least 16 KB, which keeps the search short.
enum { SPARE_BYTES = 16 << 20, MIN_ENTRY_BYTES = 16 << 10 };
// Other sizes may need the weights in other layouts, or wider, as Winograd's are.
enum { OTHER_PACKINGS = 8 };

bool shim_cached_plan_suits(const shim_cached_plan* cached,
                            const ANeuralNetworksCompilation* compilation,
                            const shim_value* inputs) {
  const uint32_t count = compilation->model->input_count;
  for (uint32_t i = 0; i < count; i++) {
    if ((cached->inputs[i].data == NULL) != (inputs[i].data == NULL)) return false;
  }
  if (!shim_plan_serves(cached->plan, cached->inputs, inputs, count)) return false;
  for (uint32_t i = 0; compilation->has_key_inputs && i < count; i++) {
    const shim_value* key = &cached->inputs[i];
    if (key->size > 0 && memcmp(key->data, inputs[i].data, key->size) != 0) return false;
  }
  return true;
}

static void clean_up(void* object) { shim_plan_release(((shim_cached_plan*)object)->plan); }

// One allocation: the struct, its inputs, its outputs, and the bytes of the key inputs.
static shim_cached_plan* create_entry(const ANeuralNetworksCompilation* compilation,
                                      const shim_value* inputs) {
  const ANeuralNetworksModel* model = compilation->model;
  size_t size = sizeof(shim_cached_plan) + model->input_count * sizeof(shim_value) +
                model->output_count * sizeof(shim_shape);
  for (uint32_t i = 0; i < model->input_count; i++) {
    if (compilation->is_key_input[i]) size += inputs[i].size;
  }
  shim_cached_plan* cached = shim_object_create(size, clean_up);
  if (cached == NULL) return NULL;

  cached->bytes = size;
  cached->outputs = (shim_shape*)(cached->inputs + model->input_count);
  char* bytes = (char*)(cached->outputs + model->output_count);
  for (uint32_t i = 0; i < model->input_count; i++) {
    if (inputs[i].data == NULL) continue;
    const size_t kept = compilation->is_key_input[i] ? inputs[i].size : 0;
    cached->inputs[i] = (shim_value){inputs[i].shape, memcpy(bytes, inputs[i].data, kept), kept};
    bytes += kept;
  }
  return cached;
}

// The caller holds the lock.
static shim_cached_plan* find(ANeuralNetworksCompilation* compilation, const shim_value* inputs) {
  shim_cached_plan** newest = &compilation->plans.newest;
  for (shim_cached_plan** link = newest; *link != NULL; link = &(*link)->older) {
    shim_cached_plan* cached = *link;
    if (!shim_cached_plan_suits(cached, compilation, inputs)) continue;
    *link = cached->older;
    cached->older = *newest;
    return shim_retain(*newest = cached);
  }
  return NULL;
}

static size_t constant_bytes(const shim_plan* plan, bool with_shared) {
  size_t bytes = 0;
  for (size_t i = 0; plan != NULL && i < plan->constant_count; i++) {
    const shim_blob* constant = plan->constants[i];
    if (with_shared || !shim_blob_is_shared(constant)) bytes += shim_blob_size(constant);
  }
  return bytes;
}

// Packed weights are shared by the plans, so a constant counts only if no other holds it.
static size_t weight(const shim_cached_plan* cached) {
  const size_t bytes = cached->bytes + constant_bytes(cached->plan, false);
  return bytes > MIN_ENTRY_BYTES ? bytes : MIN_ENTRY_BYTES;
}

// Unlinks the oldest entries, for which there is no room, and returns the first.
static shim_cached_plan* cut_excess(shim_cached_plan* last) {
  const size_t room = SPARE_BYTES + OTHER_PACKINGS * constant_bytes(last->plan, true);
  for (size_t bytes = 0; last->older != NULL; last = last->older) {
    if ((bytes += weight(last->older)) > room) break;
  }
  shim_cached_plan* excess = last->older;
  last->older = NULL;
  return excess;
}

static void release_list(shim_cached_plan* cached) {
  for (shim_cached_plan* older; cached != NULL; cached = older) {
    older = cached->older;
    shim_release(cached);
  }
}

// Takes over the reference to `made`, and returns one to the entry that is cached: another thread
// may have planned for the same inputs meanwhile.
static shim_cached_plan* insert(ANeuralNetworksCompilation* compilation, shim_cached_plan* made) {
  if (made->plan != NULL) made->bytes += shim_blob_size(made->plan->image);
  shim_lock();
  shim_cached_plan *cached = find(compilation, made->inputs), *dropped = made;
  if (cached == NULL) {
    made->older = compilation->plans.newest;
    cached = compilation->plans.newest = shim_retain(made);
    dropped = cut_excess(made);
  }
  shim_unlock();
  release_list(dropped);
  return cached;
}

shim_cached_plan* shim_plan_cache_find(ANeuralNetworksCompilation* compilation,
                                       const shim_value* inputs) {
  shim_lock();
  shim_cached_plan* cached = find(compilation, inputs);
  shim_unlock();
  return cached;
}

// Takes over the caller's reference. Another thread may have removed it already.
static void discard(shim_plan_cache* cache, shim_cached_plan* cached) {
  shim_lock();
  shim_cached_plan** link = &cache->newest;
  while (*link != NULL && *link != cached) link = &(*link)->older;
  const bool was_listed = *link != NULL;
  if (was_listed) *link = cached->older;
  shim_unlock();
  if (was_listed) shim_release(cached);
  shim_release(cached);
}

int shim_plan_cache_get(ANeuralNetworksCompilation* compilation, const shim_value* inputs,
                        shim_cached_plan** cached) {
  while ((*cached = shim_plan_cache_find(compilation, inputs)) != NULL) {
    if (!shim_plan_is_spoilt((*cached)->plan)) return SHIM_OK;
    discard(&compilation->plans, *cached);
  }

  shim_cached_plan* made = create_entry(compilation, inputs);
  if (made == NULL) return ANEURALNETWORKS_OUT_OF_MEMORY;
  void* plan = NULL;
  const int result = SHIM_BACKEND(plan, compilation, made->inputs, &plan, made->outputs);
  made->plan = plan;
  if (result == SHIM_OK) {
    *cached = insert(compilation, made);
  } else {
    shim_release(made);
  }
  return result;
}

bool shim_plan_cache_put(ANeuralNetworksCompilation* compilation, const shim_value* inputs,
                         shim_plan* plan, const shim_shape* outputs) {
  shim_cached_plan* made = create_entry(compilation, inputs);
  if (made == NULL) return false;
  shim_plan_retain(made->plan = plan);
  memcpy(made->outputs, outputs, compilation->model->output_count * sizeof *outputs);
  shim_release(insert(compilation, made));
  return true;
}

void shim_plan_cache_clear(shim_plan_cache* cache) { release_list(cache->newest); }
