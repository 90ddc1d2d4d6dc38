#ifndef SHIM_PEAK_RATE_H
#define SHIM_PEAK_RATE_H

#include <stddef.h>

#include "nnapi_shim/csrc/base/profile.h"

// See bridge/client_calls.h.
double shim_peak_rate(shim_resource resource, size_t working_set);

#endif
