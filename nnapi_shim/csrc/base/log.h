// The library's only output: single lines on stderr, at the level that NNAPI_SHIM_LOG allows.
#ifndef SHIM_LOG_H
#define SHIM_LOG_H

#include "nnapi_shim/csrc/base/settings.h"

void shim_log(shim_log_level level, const char* text);

#endif
