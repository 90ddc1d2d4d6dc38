// Include this before pybind11, which calls PyThreadState_GetUnchecked. A C host's own libraries
// come before the Python that we load, and LiteRT-LM's exports a stub of that name which gives
// NULL.
#ifndef SHIM_REAL_THREAD_STATE_H
#define SHIM_REAL_THREAD_STATE_H

#include <Python.h>
#include <dlfcn.h>

#if PY_VERSION_HEX >= 0x030D0000
static PyThreadState* real_thread_state() {
  static const auto get = [] {
    Dl_info python = {};
    dladdr(reinterpret_cast<void*>(&Py_InitializeFromConfig), &python);
    void* library = dlopen(python.dli_fname, RTLD_NOW | RTLD_NOLOAD);  // NULL for an executable.
    void* found = dlsym(library ? library : RTLD_DEFAULT, "PyThreadState_GetUnchecked");
    return reinterpret_cast<PyThreadState* (*)()>(found);
  }();
  return get();
}
#define PyThreadState_GetUnchecked real_thread_state
#endif

#endif
