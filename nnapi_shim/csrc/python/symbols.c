#include "nnapi_shim/csrc/python/symbols.h"

#include <dlfcn.h>
#include <stdatomic.h>

#include "nnapi_shim/csrc/base/refusal.h"

shim_python_functions shim_py;
static atomic_bool bound;

bool shim_python_is_bound(void) { return atomic_load(&bound); }

bool shim_python_is_in_host(void) { return dlsym(RTLD_DEFAULT, "Py_GetVersion") != NULL; }

static int check_version(void* library) {
  const char* (*get_version)(void) = dlsym(library, "Py_GetVersion");
  const char* version = get_version == NULL ? "unknown" : get_version();
  if (strncmp(version, SHIM_PYTHON_VERSION ".", strlen(SHIM_PYTHON_VERSION ".")) == 0) {
    return SHIM_OK;
  }
  return SHIM_REFUSE(OP_FAILED,
                     "this process has Python %.*s, but the library was built for %s; "
                     "install nnapi-shim with the process's own Python",
                     (int)strcspn(version, " "), version, SHIM_PYTHON_VERSION);
}

#define LOOK_UP(function) (shim_py.function = dlsym(library, SHIM_TEXT(function)))
#define BIND(function)                                                     \
  if (LOOK_UP(function) == NULL) {                                         \
    return SHIM_REFUSE(OP_FAILED, "Python lacks %s", SHIM_TEXT(function)); \
  }

int shim_python_bind(void* library) {
  SHIM_TRY(check_version(library));
  SHIM_PYTHON_FUNCTIONS(BIND)
  LOOK_UP(PyUnstable_ThreadState_SetStackProtection);
  LOOK_UP(PyUnstable_ThreadState_ResetStackProtection);
  atomic_store(&bound, true);
  return SHIM_OK;
}

// A fork must know whether its thread holds the GIL even before our first call.
__attribute__((constructor)) static void bind_to_host(void) {
  if (!shim_python_is_in_host()) return;
  const bool muted = shim_mute_refusals(true);
  shim_python_bind(RTLD_DEFAULT);
  shim_mute_refusals(muted);
}
