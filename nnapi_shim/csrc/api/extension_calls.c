#include "nnapi_shim/csrc/api/extension_calls.h"

#include <android/NeuralNetworksExtensions.h>
#include <stdlib.h>
#include <string.h>

#include "kernels_c/pool.h"
#include "nnapi_shim/csrc/api/device.h"
#include "nnapi_shim/csrc/api/execution.h"
#include "nnapi_shim/csrc/bridge/backend.h"

struct shim_attributes {
  shim_attributes* next;
  uint16_t code;
  char extension[];
};

static bool is_ours(const char* extension) { return strcmp(extension, SHIM_EXTENSION_NAME) == 0; }

int ANeuralNetworksDevice_getExtensionSupport(const ANeuralNetworksDevice* device,
                                              const char* extensionName,
                                              bool* isExtensionSupported) {
  SHIM_REQUIRE(device, extensionName, isExtensionSupported);
  *isExtensionSupported = is_ours(extensionName) && shim_device_is_ours(device);
  return SHIM_OK;
}

static int full_code(const char* extension, uint16_t code, int32_t* full) {
  if (!is_ours(extension))
    return SHIM_REFUSE(BAD_DATA, "no device has the extension %s", extension);
  *full = SHIM_EXTENSION_BASE + code;
  return SHIM_OK;
}

int ANeuralNetworksModel_getExtensionOperandType(ANeuralNetworksModel* model,
                                                 const char* extensionName,
                                                 uint16_t operandCodeWithinExtension,
                                                 int32_t* type) {
  SHIM_REQUIRE(model, extensionName, type);
  return full_code(extensionName, operandCodeWithinExtension, type);
}

int ANeuralNetworksModel_getExtensionOperationType(ANeuralNetworksModel* model,
                                                   const char* extensionName,
                                                   uint16_t operationCodeWithinExtension,
                                                   ANeuralNetworksOperationType* type) {
  SHIM_REQUIRE(model, extensionName, type);
  return full_code(extensionName, operationCodeWithinExtension, type);
}

int ANeuralNetworksModel_setOperandExtensionData(ANeuralNetworksModel* model, int32_t index,
                                                 const void* data, size_t length) {
  SHIM_REQUIRE(model);
  SHIM_REQUIRE_IF(length > 0, data);
  SHIM_TRY(shim_model_check_open(model));
  SHIM_TRY(shim_check_array("data", data, length));
  return SHIM_BACKEND(set_extension_data, model, index, data, length);
}

// Attributes. As on Android, those that no device knows are taken and ignored.

void shim_attributes_free(shim_attributes* attributes) {
  for (shim_attributes* next; attributes != NULL; attributes = next) {
    next = attributes->next;
    free(attributes);
  }
}

static int remember(shim_attributes** attributes, const char* extension, uint16_t code) {
  for (const shim_attributes* given = *attributes; given != NULL; given = given->next) {
    if (given->code == code && strcmp(given->extension, extension) == 0) {
      return SHIM_REFUSE(BAD_DATA, "attribute %u of %s was given already", code, extension);
    }
  }
  shim_attributes* added = shim_allocate(sizeof *added + strlen(extension) + 1);
  if (added == NULL) return ANEURALNETWORKS_OUT_OF_MEMORY;
  added->next = *attributes;
  added->code = code;
  strcpy(added->extension, extension);
  *attributes = added;
  return SHIM_OK;
}

// Ours belong to the runtime and not to a device, so they suit any compilation.
static int check_one_device(const ANeuralNetworksCompilation* compilation, const char* extension) {
  return is_ours(extension) ? SHIM_OK : shim_compilation_check_one_device(compilation);
}

static int read_thread_count(const void* data, size_t length, uint32_t* threads) {
  if (length == sizeof *threads && *(uint32_t*)memcpy(threads, data, length) > 0) {
    if (*threads > NK_MAX_THREADS) *threads = NK_MAX_THREADS;
    return SHIM_OK;
  }
  return SHIM_REFUSE(BAD_DATA, "the thread count must be one positive uint32_t");
}

int ANeuralNetworksCompilation_addExtensionAttribute(ANeuralNetworksCompilation* compilation,
                                                     const char* extensionName,
                                                     uint16_t attributeCodeWithinExtension,
                                                     const void* data, size_t length) {
  SHIM_REQUIRE(compilation, extensionName);
  SHIM_REQUIRE_IF(length > 0, data);
  SHIM_TRY(shim_compilation_check_open(compilation));
  SHIM_TRY(check_one_device(compilation, extensionName));
  uint32_t threads = compilation->options.threads;
  if (is_ours(extensionName) && attributeCodeWithinExtension == SHIM_ATTRIBUTE_THREADS) {
    SHIM_TRY(read_thread_count(data, length, &threads));
  }
  char* placement = NULL;
  if (is_ours(extensionName) && attributeCodeWithinExtension == SHIM_ATTRIBUTE_PLACEMENT) {
    placement = strndup(length > 0 ? data : "", length);
    if (placement == NULL) return SHIM_REFUSE(OUT_OF_MEMORY, "out of memory");
  }
  const int result =
      remember(&compilation->attributes, extensionName, attributeCodeWithinExtension);
  if (result != SHIM_OK) {
    free(placement);
    return result;
  }
  compilation->options.threads = threads;
  if (placement != NULL) compilation->options.placement = placement;
  if (is_ours(extensionName) && attributeCodeWithinExtension == SHIM_ATTRIBUTE_FLUSH_DENORMALS) {
    compilation->options.flushes_denormals = true;
  }
  return SHIM_OK;
}

int ANeuralNetworksExecution_addExtensionAttribute(ANeuralNetworksExecution* execution,
                                                   const char* extensionName,
                                                   uint16_t attributeCodeWithinExtension,
                                                   const void* data, size_t length) {
  SHIM_REQUIRE(execution, extensionName);
  SHIM_REQUIRE_IF(length > 0, data);
  SHIM_TRY(check_one_device(execution->compilation, extensionName));
  SHIM_TRY(shim_execution_check_open(execution));
  SHIM_TRY(remember(&execution->attributes, extensionName, attributeCodeWithinExtension));
  if (is_ours(extensionName) && attributeCodeWithinExtension == SHIM_ATTRIBUTE_EMPTY_INPUTS) {
    execution->allows_empty_inputs = true;
  }
  return SHIM_OK;
}
