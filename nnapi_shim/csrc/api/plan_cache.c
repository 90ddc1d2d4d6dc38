#include "nnapi_shim/csrc/api/plan_cache.h"

#include <string.h>

#include "nnapi_shim/csrc/api/compilation.h"
#include "nnapi_shim/csrc/api/shape.h"
#include "nnapi_shim/csrc/base/thread.h"
#include "nnapi_shim/csrc/bridge/backend.h"

bool shim_cached_plan_suits(const shim_cached_plan* cached,
                            const ANeuralNetworksCompilation* compilation,
                            const shim_value* inputs) {
  for (uint32_t i = 0; i < compilation->model->input_count; i++) {
    const shim_value *key = &cached->inputs[i], *input = &inputs[i];
    if ((key->data == NULL) != (input->data == NULL)) return false;
    if (key->data == NULL) continue;
    if (!shim_shape_equals(&key->shape, &input->shape)) return false;
    if (key->size > 0 && memcmp(key->data, input->data, key->size) != 0) return false;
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

// Puts `cached` first, in place of the entry at `position`.
static void move_to_front(shim_plan_cache* cache, int position, shim_cached_plan* cached) {
  memmove(cache->by_recency + 1, cache->by_recency, position * sizeof cached);
  cache->by_recency[0] = cached;
}

// The caller holds the lock.
static shim_cached_plan* find(ANeuralNetworksCompilation* compilation, const shim_value* inputs) {
  shim_plan_cache* cache = &compilation->plans;
  for (int i = 0; i < SHIM_CACHED_PLANS && cache->by_recency[i] != NULL; i++) {
    shim_cached_plan* cached = cache->by_recency[i];
    if (!shim_cached_plan_suits(cached, compilation, inputs)) continue;
    move_to_front(cache, i, cached);
    return shim_retain(cached);
  }
  return NULL;
}

// Takes over the reference to `made`, and returns one to the entry that is cached: another thread
// may have planned for the same inputs meanwhile.
static shim_cached_plan* insert(ANeuralNetworksCompilation* compilation, shim_cached_plan* made) {
  shim_lock();
  shim_cached_plan *cached = find(compilation, made->inputs), *dropped = made;
  if (cached == NULL) {
    dropped = compilation->plans.by_recency[SHIM_CACHED_PLANS - 1];
    move_to_front(&compilation->plans, SHIM_CACHED_PLANS - 1, cached = shim_retain(made));
  }
  shim_unlock();
  shim_release(dropped);
  return cached;
}

int shim_plan_cache_get(ANeuralNetworksCompilation* compilation, const shim_value* inputs,
                        shim_cached_plan** cached) {
  shim_lock();
  *cached = find(compilation, inputs);
  shim_unlock();
  if (*cached != NULL) return SHIM_OK;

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

void shim_plan_cache_clear(shim_plan_cache* cache) {
  for (int i = 0; i < SHIM_CACHED_PLANS; i++) shim_release(cache->by_recency[i]);
}
