// Read by cffi.
#ifndef SHIM_LOG_LEVEL_H
#define SHIM_LOG_LEVEL_H

typedef enum { SHIM_LOG_OFF, SHIM_LOG_ERROR, SHIM_LOG_INFO, SHIM_LOG_DEBUG } shim_log_level;

#endif
