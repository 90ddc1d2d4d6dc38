#ifndef SHIM_DEVICE_H
#define SHIM_DEVICE_H

#include <android/NeuralNetworks.h>

// False for a device of a vendor's driver.
bool shim_device_is_ours(const ANeuralNetworksDevice* device);

// Checks a caller's list of devices and gives a bit for the index of each. Returns a ResultCode.
int shim_device_set(const ANeuralNetworksDevice* const* devices, uint32_t count, uint32_t* set);

// See client_calls.h.
int shim_find_device(const char* name);

#endif
