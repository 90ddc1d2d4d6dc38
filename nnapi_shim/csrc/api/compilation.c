#include "nnapi_shim/csrc/api/compilation.h"

#include <stdlib.h>
#include <string.h>

#include "kernels_c/clock.h"
#include "nnapi_shim/csrc/api/device.h"
#include "nnapi_shim/csrc/api/extents.h"
#include "nnapi_shim/csrc/api/shape.h"
#include "nnapi_shim/csrc/base/settings.h"
#include "nnapi_shim/csrc/bridge/backend.h"

int shim_compilation_check_open(const ANeuralNetworksCompilation* compilation) {
  if (compilation->state == SHIM_OPEN) return SHIM_OK;
  return SHIM_REFUSE(BAD_STATE, "the compilation is finished already");
}

int shim_compilation_check_finished(const ANeuralNetworksCompilation* compilation) {
  if (compilation->state == SHIM_FINISHED) return SHIM_OK;
  return SHIM_REFUSE(BAD_STATE, "the compilation %s",
                     compilation->state == SHIM_INVALID ? "has failed" : "is not finished");
}

int shim_compilation_check_one_device(const ANeuralNetworksCompilation* compilation) {
  if (__builtin_popcount(compilation->options.devices) == 1) return SHIM_OK;
  return SHIM_REFUSE(BAD_DATA, "this needs a compilation that was created for exactly one device");
}

static void clean_up(void* object) {
  ANeuralNetworksCompilation* compilation = object;
  if (compilation->is_in_python) shim_backend_forget(compilation);
  shim_plan_cache_clear(&compilation->plans);
  shim_workspaces_free(compilation->workspaces);
  shim_attributes_free(compilation->attributes);
  free(compilation->options.cache_folder);
  free(compilation->options.placement);
  shim_release(compilation->model);
}

static int create(ANeuralNetworksModel* model, uint32_t devices,
                  ANeuralNetworksCompilation** created) {
  SHIM_TRY(shim_model_check_finished(model));
  ANeuralNetworksCompilation* compilation =
      shim_object_create(sizeof *compilation + model->input_count * sizeof(bool), clean_up);
  if (compilation == NULL) return ANEURALNETWORKS_OUT_OF_MEMORY;
  compilation->model = shim_retain(model);
  compilation->options.devices = devices;
  compilation->preference = ANEURALNETWORKS_PREFER_FAST_SINGLE_ANSWER;
  *created = compilation;
  return SHIM_OK;
}

int ANeuralNetworksCompilation_create(ANeuralNetworksModel* model,
                                      ANeuralNetworksCompilation** compilation) {
  if (compilation != NULL) *compilation = NULL;
  SHIM_REQUIRE(model, compilation);
  return create(model, 0, compilation);
}

int ANeuralNetworksCompilation_createForDevices(ANeuralNetworksModel* model,
                                                const ANeuralNetworksDevice* const* devices,
                                                uint32_t numDevices,
                                                ANeuralNetworksCompilation** compilation) {
  if (compilation != NULL) *compilation = NULL;
  SHIM_REQUIRE(model, devices, compilation);
  uint32_t set;
  SHIM_TRY(shim_device_set(devices, numDevices, &set));
  return create(model, set, compilation);
}

void ANeuralNetworksCompilation_free(ANeuralNetworksCompilation* compilation) {
  shim_release(compilation);
}

// Options

int ANeuralNetworksCompilation_setPreference(ANeuralNetworksCompilation* compilation,
                                             int32_t preference) {
  SHIM_REQUIRE(compilation);
  SHIM_TRY(shim_compilation_check_open(compilation));
  if (preference < ANEURALNETWORKS_PREFER_LOW_POWER ||
      preference > ANEURALNETWORKS_PREFER_SUSTAINED_SPEED) {
    return SHIM_REFUSE(BAD_DATA, "%d is not a preference", preference);
  }
  compilation->preference = preference;
  return SHIM_OK;
}

// A priority orders the queue of a device. Here no execution waits for another.
int ANeuralNetworksCompilation_setPriority(ANeuralNetworksCompilation* compilation, int priority) {
  SHIM_REQUIRE(compilation);
  SHIM_TRY(shim_compilation_check_open(compilation));
  if (priority != ANEURALNETWORKS_PRIORITY_LOW && priority != ANEURALNETWORKS_PRIORITY_MEDIUM &&
      priority != ANEURALNETWORKS_PRIORITY_HIGH) {
    return SHIM_REFUSE(BAD_DATA, "%d is not a priority", priority);
  }
  return SHIM_OK;
}

int ANeuralNetworksCompilation_setTimeout(ANeuralNetworksCompilation* compilation,
                                          uint64_t duration) {
  SHIM_REQUIRE(compilation);
  SHIM_TRY(shim_compilation_check_open(compilation));
  SHIM_TRY(shim_compilation_check_one_device(compilation));
  compilation->timeout_ns = duration;
  return SHIM_OK;
}

int ANeuralNetworksCompilation_setCaching(ANeuralNetworksCompilation* compilation,
                                          const char* cacheDir, const uint8_t* token) {
  SHIM_REQUIRE(compilation, cacheDir, token);
  SHIM_TRY(shim_compilation_check_open(compilation));
  char* folder = shim_allocate(strlen(cacheDir) + 1);
  if (folder == NULL) return ANEURALNETWORKS_OUT_OF_MEMORY;
  free(compilation->options.cache_folder);
  compilation->options.cache_folder = strcpy(folder, cacheDir);
  memcpy(compilation->options.cache_token, token, ANEURALNETWORKS_BYTE_SIZE_OF_CACHE_TOKEN);
  return SHIM_OK;
}

void shim_observe(ANeuralNetworksCompilation* compilation, shim_observer observer) {
  compilation->observer = observer;
}

// Compiling

// For the caller to free. `inputs` is NULL for the shapes that the model declares.
static shim_value* values_of(const ANeuralNetworksModel* model, const shim_shape* inputs) {
  shim_value* values = shim_allocate(model->input_count * sizeof *values);
  for (uint32_t i = 0; values != NULL && i < model->input_count; i++) {
    values[i] = (shim_value){inputs != NULL ? inputs[i] : model->ports[i].shape, SHIM_NO_BYTES, 0};
  }
  return values;
}

// The shapes that the model declares need not be complete.
static int plan_ahead(ANeuralNetworksCompilation* compilation, const shim_shape* inputs) {
  const ANeuralNetworksModel* model = compilation->model;
  if (compilation->has_key_inputs) return SHIM_OK;
  for (uint32_t i = 0; inputs == NULL && i < model->input_count; i++) {
    if (!shim_shape_is_complete(&model->ports[i].shape)) return SHIM_OK;
  }
  shim_value* values = values_of(model, inputs);
  if (values == NULL) return ANEURALNETWORKS_OUT_OF_MEMORY;
  shim_cached_plan* cached = NULL;
  const int result = shim_plan_cache_get(compilation, values, &cached);
  shim_release(cached);
  free(values);
  return result;
}

int shim_plan_ahead(ANeuralNetworksCompilation* compilation, const shim_shape* inputs) {
  SHIM_REQUIRE(compilation, inputs);
  SHIM_TRY(shim_compilation_check_finished(compilation));
  return plan_ahead(compilation, inputs);
}

shim_cached_plan* shim_compilation_find_plan(ANeuralNetworksCompilation* compilation,
                                             const shim_shape* inputs) {
  shim_value* values = compilation->has_key_inputs ? NULL : values_of(compilation->model, inputs);
  shim_cached_plan* cached = values ? shim_plan_cache_find(compilation, values) : NULL;
  free(values);
  if (cached != NULL && cached->plan != NULL) return cached;
  shim_release(cached);
  return NULL;
}

bool shim_planned_shapes(ANeuralNetworksCompilation* compilation, const shim_shape* inputs,
                         shim_shape* outputs) {
  shim_cached_plan* cached = shim_compilation_find_plan(compilation, inputs);
  shim_value* values = cached ? values_of(compilation->model, inputs) : NULL;
  const bool is_known = values != NULL;
  if (is_known) {
    memcpy(outputs, cached->outputs, compilation->model->output_count * sizeof *outputs);
    shim_plan_output_shapes(cached->plan, values, outputs);
  }
  shim_release(cached);
  free(values);
  return is_known;
}

ANeuralNetworksCompilation* shim_compilation_of_plan(ANeuralNetworksModel* model, shim_plan* plan,
                                                     const shim_shape* shapes) {
  ANeuralNetworksCompilation* compilation = NULL;
  shim_value* values = values_of(model, shapes);
  if (values != NULL && create(model, 0, &compilation) == SHIM_OK) {
    compilation->state = SHIM_FINISHED;
    compilation->options.devices = 1;  // Which one does not matter, but timeouts need exactly one.
    if ((compilation->workspaces = shim_workspaces_create()) == NULL ||
        !shim_plan_cache_put(compilation, values, plan, shapes + model->input_count)) {
      shim_release(compilation);
      compilation = NULL;
    }
  }
  free(values);
  return compilation;
}

void shim_swap_workspaces(ANeuralNetworksCompilation* a, ANeuralNetworksCompilation* b) {
  shim_workspaces* first = a->workspaces;
  a->workspaces = b->workspaces;
  b->workspaces = first;
}

int shim_describe(ANeuralNetworksCompilation* compilation, const shim_shape* inputs,
                  shim_receiver receive) {
  SHIM_REQUIRE(compilation, inputs);
  SHIM_TRY(shim_compilation_check_finished(compilation));
  return SHIM_BACKEND(describe, compilation, inputs, receive);
}

static int compile(ANeuralNetworksCompilation* compilation) {
  const uint64_t start = nk_now_ns();
  if ((compilation->workspaces = shim_workspaces_create()) == NULL) {
    return SHIM_REFUSE(OUT_OF_MEMORY, "out of memory");
  }
  if (compilation->options.threads == 0) {
    const bool saves_power = compilation->preference == ANEURALNETWORKS_PREFER_LOW_POWER;
    compilation->options.threads = saves_power ? 1 : shim_setting_threads();
  }
  if (compilation->options.devices == 0)
    compilation->options.default_device = shim_setting_device();
  compilation->is_in_python = true;
  compilation->options.usual_shapes = compilation->model->usual_shapes;
  SHIM_TRY(SHIM_BACKEND(compile, compilation, compilation->model, &compilation->options,
                        compilation->is_key_input));
  compilation->has_key_inputs =
      memchr(compilation->is_key_input, true, compilation->model->input_count) != NULL;

  // As on Android, shapes that do not fit are an execution's error, so a failure here is none.
  const bool muted = shim_mute_refusals(true);
  plan_ahead(compilation, NULL);
  shim_mute_refusals(muted);

  if (compilation->timeout_ns > 0 && nk_now_ns() - start > compilation->timeout_ns) {
    return SHIM_REFUSE(MISSED_DEADLINE_TRANSIENT, "compiling took longer than its timeout");
  }
  return SHIM_OK;
}

int ANeuralNetworksCompilation_finish(ANeuralNetworksCompilation* compilation) {
  SHIM_REQUIRE(compilation);
  SHIM_TRY(shim_compilation_check_open(compilation));
  const int result = compile(compilation);
  compilation->state = result == SHIM_OK ? SHIM_FINISHED : SHIM_INVALID;
  return result;
}

// Preferred layouts. Kernels are fastest on whole cache lines, and never touch padding.

static int prefer(const ANeuralNetworksCompilation* compilation, bool is_output, uint32_t index,
                  uint32_t bytes, uint32_t* answer) {
  SHIM_TRY(shim_compilation_check_finished(compilation));
  uint32_t position;
  SHIM_TRY(shim_model_find_port(compilation->model, is_output, index, &position));
  *answer = bytes;
  return SHIM_OK;
}

int ANeuralNetworksCompilation_getPreferredMemoryAlignmentForInput(
    const ANeuralNetworksCompilation* compilation, uint32_t index, uint32_t* alignment) {
  SHIM_REQUIRE(compilation, alignment);
  return prefer(compilation, false, index, SHIM_ALIGNMENT, alignment);
}

int ANeuralNetworksCompilation_getPreferredMemoryPaddingForInput(
    const ANeuralNetworksCompilation* compilation, uint32_t index, uint32_t* padding) {
  SHIM_REQUIRE(compilation, padding);
  return prefer(compilation, false, index, 1, padding);
}

int ANeuralNetworksCompilation_getPreferredMemoryAlignmentForOutput(
    const ANeuralNetworksCompilation* compilation, uint32_t index, uint32_t* alignment) {
  SHIM_REQUIRE(compilation, alignment);
  return prefer(compilation, true, index, SHIM_ALIGNMENT, alignment);
}

int ANeuralNetworksCompilation_getPreferredMemoryPaddingForOutput(
    const ANeuralNetworksCompilation* compilation, uint32_t index, uint32_t* padding) {
  SHIM_REQUIRE(compilation, padding);
  return prefer(compilation, true, index, 1, padding);
}
