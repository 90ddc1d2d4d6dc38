// LiteRT's internal interface to accelerator plug-ins, as far as we use it. Every function returns
// 0 for success. Within a major version, tables only grow at their ends.
#ifndef DELEGATE_LITERT_INTERFACE_H
#define DELEGATE_LITERT_INTERFACE_H

#include "delegate/host.h"

enum {
  LITERT_MAJOR = 1,
  LITERT_MIN_MINOR = 2,  // LiteRT 2.3.
  LITERT_RUNTIME_FAILURE = 3,
  LITERT_HARDWARE_CPU = 1,
  LITERT_OPTION_DISPATCH_FOLDER = 1,
  LITERT_ANY_STRING = 8,
};

typedef struct {
  uint16_t size, major, minor, reserved;
} litert_header;

typedef struct {
  int32_t type;
  const char* string;
} litert_any;

// What the host does for a plug-in.
typedef struct {
  litert_header header;
  void* buffer_functions[9];
  int (*get_option_groups)(void* options, void** groups);
  int (*find_option_group)(void* groups, const char* name, const char** toml);
  void* destroy_options;
  int (*get_environment_options)(void* environment, void** options);
  int (*get_environment_option)(void* options, int tag, litert_any* value);
  void* gpu_functions[3];
  int (*wrap_delegate)(TfLiteDelegate* delegate, void (*destroy)(TfLiteDelegate*), void** wrapper);
} litert_runtime;

// What a plug-in does for the host.
typedef struct {
  litert_header header;
  int (*get_name)(void* accelerator, const char** name);
  int (*get_version)(void* accelerator, int version[3]);
  int (*get_hardware)(void* accelerator, int* hardware);
  int (*needs_its_hardware_requested)(void* accelerator, bool* answer);
  // Leaving `wrapper` NULL declines the model.
  int (*create_delegate)(const litert_runtime* runtime, void* environment, void* accelerator,
                         void* options, void** wrapper);
  void* metrics_functions[2];
  struct {
    litert_header header;
    void* unused[16];
  } buffer_handlers;
} litert_accelerator;

_Static_assert(offsetof(litert_runtime, wrap_delegate) == 144, "wrap_delegate");
_Static_assert(sizeof(litert_accelerator) == 200, "litert_accelerator");

#endif
