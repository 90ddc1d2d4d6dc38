// The entry point of a Support Library driver, which may export no other symbol. Read by cffi.
#ifndef SHIM_SUPPORT_LIBRARY_H
#define SHIM_SUPPORT_LIBRARY_H

#include <stdint.h>

// The start of Android's NnApiSLDriverImplFL5, which every later level begins with.
typedef struct {
  int64_t feature_level;
  void* functions[71];
} shim_support_library;

const shim_support_library* ANeuralNetworks_getSLDriverImpl(void);

#endif
