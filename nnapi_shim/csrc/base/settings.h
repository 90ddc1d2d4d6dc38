// The NNAPI_SHIM_* environment variables. Nothing else reads them.
#ifndef SHIM_SETTINGS_H
#define SHIM_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

#include "kernels_c/types.h"
#include "nnapi_shim/csrc/base/digest.h"
#include "nnapi_shim/csrc/base/log_level.h"

uint32_t shim_setting_threads(void);       // THREADS, else the usable cores.
nk_isa shim_setting_isa(void);             // The CPU's best, but no higher than ISA.
shim_log_level shim_setting_log(void);     // LOG, else errors only.
bool shim_setting_lenient(void);           // LENIENT.
const char* shim_setting_python(void);     // PYTHON, or NULL.
const char* shim_setting_drivers(void);    // DRIVERS, or NULL.
const char* shim_setting_device(void);     // DEVICE, or NULL.
const char* shim_setting_schedule(void);   // SCHEDULE, or NULL.
const char* shim_setting_cache_dir(void);  // CACHE_DIR, or NULL.

// Adds the CPU, and each variable but THREADS that may change what is compiled.
void shim_digest_settings(shim_digest* digest);

#endif
