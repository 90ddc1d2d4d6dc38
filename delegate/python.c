#include "delegate/python.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "delegate/failure.h"

const shim_private* _Atomic runtime;
static void* _Atomic runtime_handle;
static delegate_callbacks callbacks;
static shim_python_module module = {.name = "nnapi_shim.tflite.callbacks", .table = &callbacks};

// Found at load time: the host may have named us by a relative path, and change directory later.
static char runtime_path[PATH_MAX + sizeof RUNTIME_FILE_NAME];

__attribute__((constructor)) static void locate_runtime(void) {
  Dl_info self;
  if (dladdr(runtime_path, &self) == 0 || realpath(self.dli_fname, runtime_path) == NULL) {
    runtime_path[0] = '\0';
    return;
  }
  strcpy(strrchr(runtime_path, '/') + 1, RUNTIME_FILE_NAME);
}

const shim_private* open_runtime(delegate_failure* failure) {
  if (runtime != NULL) return runtime;
  // By full path, as a vendor's library has the same SONAME.
  void* library = runtime_path[0] ? dlopen(runtime_path, RTLD_NOW | RTLD_LOCAL) : NULL;
  __typeof__(nnapi_shim_private)* table = library ? dlsym(library, "nnapi_shim_private") : NULL;
  if (table == NULL) {
    const char* cause = dlerror();
    fail(failure, "the delegate needs the " RUNTIME_FILE_NAME " of nnapi-shim in its folder: %s",
         cause ? cause : "that folder cannot be found");
    return NULL;
  }
  runtime_handle = library;
  return runtime = table();
}

nnapi_functions runtime_functions(void) {
#define FIND(name) dlsym(runtime_handle, "ANeuralNetworks" #name)
  return (nnapi_functions){FIND(Burst_create),
                           FIND(Burst_free),
                           FIND(Event_free),
                           FIND(Event_wait),
                           FIND(Execution_addExtensionAttribute),
                           FIND(Execution_burstCompute),
                           FIND(Execution_compute),
                           FIND(Execution_create),
                           FIND(Execution_free),
                           FIND(Execution_getOutputOperandDimensions),
                           FIND(Execution_getOutputOperandRank),
                           FIND(Execution_setInput),
                           FIND(Execution_setLoopTimeout),
                           FIND(Execution_setOutput),
                           FIND(Execution_setReusable),
                           FIND(Execution_setTimeout),
                           FIND(Execution_startCompute)};
#undef FIND
}

const delegate_callbacks* python_enter(shim_python_visit* visit, delegate_failure* failure) {
  const shim_private* library = open_runtime(failure);
  if (library == NULL) return NULL;
  const bool entered = library->shim_python_enter(&module, visit) == 0;
  // A callback that fails gives its own cause, unless it is interrupted.
  fail(failure, "%s", entered ? "interrupted" : library->client.last_refusal());
  return entered ? &callbacks : NULL;
}

void python_leave(shim_python_visit* visit) {
  const shim_private* library = runtime;
  library->shim_python_leave(visit);
}

void python_release(void* object) {
  const shim_private* library = runtime;
  shim_python_visit visit;
  if (object == NULL || !library->shim_python_enter_if_running(&visit)) return;
  callbacks.release(object);
  library->shim_python_leave(&visit);
}
