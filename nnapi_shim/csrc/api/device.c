#include "nnapi_shim/csrc/api/device.h"

#include <stdatomic.h>
#include <string.h>

#include "nnapi_shim/csrc/base/thread.h"
#include "nnapi_shim/csrc/bridge/backend.h"

// A handle is the address of one of these. They never change once they are counted.
static shim_device_info known[SHIM_MAX_DEVICES];
static atomic_uint known_count;

static const shim_device_info* info_of(const ANeuralNetworksDevice* device) {
  return (const shim_device_info*)device;
}

static int list_devices(void) {
  if (known_count > 0) return SHIM_OK;
  shim_device_info listed[SHIM_MAX_DEVICES] = {0};
  uint32_t count;
  SHIM_TRY(SHIM_BACKEND(list_devices, listed, &count));
  shim_lock();
  if (known_count == 0) {
    memcpy(known, listed, sizeof known);
    known_count = count;
  }
  shim_unlock();
  return SHIM_OK;
}

bool shim_device_is_ours(const ANeuralNetworksDevice* device) { return info_of(device)->is_ours; }

int shim_find_device(const char* name) {
  SHIM_REQUIRE(name);
  return SHIM_BACKEND(find_device, name);
}

int shim_device_set(const ANeuralNetworksDevice* const* devices, uint32_t count, uint32_t* set) {
  if (count == 0) return SHIM_REFUSE(BAD_DATA, "the list of devices is empty");
  *set = 0;
  for (uint32_t i = 0; i < count; i++) {
    if (devices[i] == NULL) return SHIM_REFUSE(UNEXPECTED_NULL, "device %u is NULL", i);
    uint32_t index = 0;
    while (index < known_count && &known[index] != info_of(devices[i])) index++;
    if (index == known_count) return SHIM_REFUSE(BAD_DATA, "device %u is not one of ours", i);
    if (*set >> index & 1) return SHIM_REFUSE(BAD_DATA, "%s is listed twice", known[index].name);
    *set |= 1u << index;
  }
  return SHIM_OK;
}

int64_t ANeuralNetworks_getRuntimeFeatureLevel(void) { return ANEURALNETWORKS_FEATURE_LEVEL_8; }

int ANeuralNetworks_getDeviceCount(uint32_t* numDevices) {
  SHIM_REQUIRE(numDevices);
  const int result = list_devices();
  *numDevices = known_count;
  return result;
}

int ANeuralNetworks_getDevice(uint32_t devIndex, ANeuralNetworksDevice** device) {
  SHIM_REQUIRE(device);
  SHIM_TRY(list_devices());
  if (devIndex >= known_count) {
    return SHIM_REFUSE(BAD_DATA, "there is no device %u among %u", devIndex, known_count);
  }
  *device = (ANeuralNetworksDevice*)&known[devIndex];
  return SHIM_OK;
}

int ANeuralNetworksDevice_getName(const ANeuralNetworksDevice* device, const char** name) {
  SHIM_REQUIRE(device, name);
  *name = info_of(device)->name;
  return SHIM_OK;
}

int ANeuralNetworksDevice_getType(const ANeuralNetworksDevice* device, int32_t* type) {
  SHIM_REQUIRE(device, type);
  *type = info_of(device)->type;
  return SHIM_OK;
}

int ANeuralNetworksDevice_getVersion(const ANeuralNetworksDevice* device, const char** version) {
  SHIM_REQUIRE(device, version);
  *version = info_of(device)->is_ours ? SHIM_VERSION : info_of(device)->version;
  return SHIM_OK;
}

int ANeuralNetworksDevice_getFeatureLevel(const ANeuralNetworksDevice* device,
                                          int64_t* featureLevel) {
  SHIM_REQUIRE(device, featureLevel);
  *featureLevel = info_of(device)->feature_level;
  return SHIM_OK;
}

// A device lives in this process, so it is always there.
int ANeuralNetworksDevice_wait(const ANeuralNetworksDevice* device) {
  SHIM_REQUIRE(device);
  return SHIM_OK;
}
