#include "delegate/nnapi.h"

#include <dlfcn.h>

#include "delegate/failure.h"
#include "delegate/python.h"

bool nnapi_bind(nnapi_functions* nnapi, const char* path, delegate_failure* failure) {
  void* library = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
  if (library == NULL) return fail(failure, "%s is no longer loaded", path);
#define LOOK_UP(name) nnapi->name = dlsym(library, "ANeuralNetworks" #name);
  NNAPI_FUNCTIONS(LOOK_UP)
#undef LOOK_UP
  const bool is_ours = dlsym(library, "nnapi_shim_private") != NULL;
  nnapi->ours = is_ours ? &open_runtime(failure)->client : NULL;
  dlclose(library);
  return true;
}

bool nnapi_check(const nnapi_functions* nnapi, const char* function, int code,
                 delegate_failure* failure) {
  if (code == ANEURALNETWORKS_NO_ERROR) return true;
  if (code == NNAPI_IS_MISSING) {
    return fail(failure, "the NNAPI library has no ANeuralNetworks%s", function);
  }
  const char* reason = nnapi->ours ? nnapi->ours->last_refusal() : "";
  return fail(failure, "ANeuralNetworks%s returned %d%s%s", function, code, *reason ? ": " : "",
              reason);
}
