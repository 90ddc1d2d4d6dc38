// Python's C API, looked up at run time: the library links to no libpython.
#ifndef SHIM_PYTHON_SYMBOLS_H
#define SHIM_PYTHON_SYMBOLS_H

#include <Python.h>
#include <stdbool.h>

#if PY_VERSION_HEX < 0x030D0000
#define Py_IsFinalizing _Py_IsFinalizing
#define PyThreadState_GetUnchecked _PyThreadState_UncheckedGet
#endif

#define SHIM_TEXT_OF(token) #token
#define SHIM_TEXT(macro) SHIM_TEXT_OF(macro)
#define SHIM_PYTHON_VERSION SHIM_TEXT(PY_MAJOR_VERSION) "." SHIM_TEXT(PY_MINOR_VERSION)

#define SHIM_PYTHON_FUNCTIONS(X)    \
  X(PyBytes_AsString)               \
  X(PyCMethod_New)                  \
  X(PyConfig_Clear)                 \
  X(PyConfig_InitIsolatedConfig)    \
  X(PyConfig_SetBytesString)        \
  X(PyDict_GetItemString)           \
  X(PyDict_New)                     \
  X(PyErr_CheckSignals)             \
  X(PyErr_Clear)                    \
  X(PyErr_Fetch)                    \
  X(PyErr_Restore)                  \
  X(PyEval_RestoreThread)           \
  X(PyEval_SaveThread)              \
  X(PyGILState_Ensure)              \
  X(PyGILState_GetThisThreadState)  \
  X(PyGILState_Release)             \
  X(PyImport_ImportModule)          \
  X(PyInterpreterState_Head)        \
  X(PyInterpreterState_Main)        \
  X(PyLong_FromLong)                \
  X(PyOS_AfterFork_Child)           \
  X(PyOS_AfterFork_Parent)          \
  X(PyOS_BeforeFork)                \
  X(PyObject_CallFunction)          \
  X(PyPreConfig_InitIsolatedConfig) \
  X(PyRun_FileExFlags)              \
  X(PyRun_StringFlags)              \
  X(PyStatus_Exception)             \
  X(PyThreadState_GetUnchecked)     \
  X(Py_AddPendingCall)              \
  X(Py_AtExit)                      \
  X(Py_BuildValue)                  \
  X(Py_DecRef)                      \
  X(Py_InitializeFromConfig)        \
  X(Py_IsFinalizing)                \
  X(Py_IsInitialized)               \
  X(Py_PreInitialize)

#define SHIM_PYTHON_MEMBER(function) __typeof__(function)* function;

typedef struct {
  SHIM_PYTHON_FUNCTIONS(SHIM_PYTHON_MEMBER)
  // NULL in a Python that lacks them. They came in the middle of the 3.14 series.
  int (*PyUnstable_ThreadState_SetStackProtection)(PyThreadState*, void* lowest, size_t size);
  void (*PyUnstable_ThreadState_ResetStackProtection)(PyThreadState*);
} shim_python_functions;

extern shim_python_functions shim_py;

// Fills shim_py from a dlopen handle or RTLD_DEFAULT. Returns a ResultCode.
int shim_python_bind(void* library);
bool shim_python_is_bound(void);

// Whether the process has a Python among its global symbols, of whatever version.
bool shim_python_is_in_host(void);

#endif
