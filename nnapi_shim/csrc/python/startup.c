#include "nnapi_shim/csrc/python/startup.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/auxv.h>

#include "nnapi_shim/csrc/base/refusal.h"
#include "nnapi_shim/csrc/base/shortage.h"
#include "nnapi_shim/csrc/base/thread.h"
#include "nnapi_shim/csrc/python/exit.h"
#include "nnapi_shim/csrc/python/fork.h"
#include "nnapi_shim/csrc/python/interruption.h"
#include "nnapi_shim/csrc/python/locate.h"
#include "nnapi_shim/csrc/python/stack.h"
#include "nnapi_shim/csrc/python/symbols.h"

static _Atomic enum { NOT_STARTED, RUNNING, BROKEN, SHUT_DOWN } state;
static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool has_starting_thread;
static char interpreter[PATH_MAX];     // Empty if the host started Python.
static char fault[SHIM_REFUSAL_SIZE];  // Why the state is BROKEN.

// Installing modules

// The globals of _bootstrap.py, which runs by path as the package may not be importable yet.
static PyObject* bootstrap;
static bool is_watched;

static PyObject* before_fork(PyObject* self, PyObject* unused) {
  (void)self, (void)unused;
  shim_fork_close_gate();
  return shim_py.PyLong_FromLong(0);
}

static PyObject* after_fork(PyObject* self, PyObject* unused) {
  (void)self, (void)unused;
  shim_fork_open_gate();
  return shim_py.PyLong_FromLong(0);
}

static PyObject* before_exit(PyObject* self, PyObject* unused) {
  (void)self, (void)unused;
  shim_before_python_exits();
  return shim_py.PyLong_FromLong(0);
}

// A host may start Python again, but our callbacks and objects are gone.
static void note_shutdown(void) { state = SHUT_DOWN; }

// Running this may let another thread in, but hooks that are registered twice do no harm.
static int watch_interpreter(void) {
  static PyMethodDef hooks[] = {{"nnapi_shim_before_fork", before_fork, METH_NOARGS, NULL},
                                {"nnapi_shim_after_fork", after_fork, METH_NOARGS, NULL},
                                {"nnapi_shim_before_exit", before_exit, METH_NOARGS, NULL}};
  static const char script[] =
      "import os; os.register_at_fork(before=hooks[0], after_in_parent=hooks[1])\n"
      "import atexit; atexit.register(hooks[2])";
  PyObject* globals =
      shim_py.Py_BuildValue("{s(NNN)}", "hooks", shim_py.PyCMethod_New(&hooks[0], NULL, NULL, NULL),
                            shim_py.PyCMethod_New(&hooks[1], NULL, NULL, NULL),
                            shim_py.PyCMethod_New(&hooks[2], NULL, NULL, NULL));
  PyObject* outcome =
      globals ? shim_py.PyRun_StringFlags(script, Py_file_input, globals, globals, NULL) : NULL;
  shim_py.Py_DecRef(globals);
  if (outcome == NULL) {
    shim_keep_interruption();
    return SHIM_REFUSE(OP_FAILED, "importing nnapi_shim was interrupted");
  }
  shim_py.Py_DecRef(outcome);
  shim_watch_exit();
  shim_py.Py_AtExit(note_shutdown);
  is_watched = true;
  return SHIM_OK;
}

static int load_bootstrap(void) {
  char path[PATH_MAX + 32];
  snprintf(path, sizeof path, "%s/_bootstrap.py", shim_package_folder());
  FILE* file = fopen(path, "re");
  if (file == NULL && (errno == EMFILE || errno == ENFILE)) {
    return SHIM_REFUSE(RESOURCE_EXHAUSTED_TRANSIENT, "no descriptor to import nnapi_shim");
  }
  PyObject* globals = file == NULL ? NULL : shim_py.PyDict_New();
  PyObject* outcome = globals == NULL ? NULL
                                      : shim_py.PyRun_FileExFlags(file, path, Py_file_input,
                                                                  globals, globals, 0, NULL);
  if (file != NULL) fclose(file);
  // Running it may have let another thread in.
  if (outcome != NULL && bootstrap == NULL) {
    bootstrap = globals;
  } else {
    shim_py.Py_DecRef(globals);
  }
  shim_py.Py_DecRef(outcome);
  shim_py.PyErr_Clear();
  if (bootstrap != NULL) return SHIM_OK;
  return shim_refuse(shim_blame_memory(ANEURALNETWORKS_OP_FAILED),
                     "%s is not the package nnapi_shim; if the library was copied out of the "
                     "package, link to it instead",
                     shim_package_folder());
}

static int install(shim_python_module* module) {
  if (!is_watched) SHIM_TRY(watch_interpreter());
  if (module == NULL) return SHIM_OK;
  if (bootstrap == NULL) SHIM_TRY(load_bootstrap());
  PyObject* cause = shim_py.PyObject_CallFunction(
      shim_py.PyDict_GetItemString(bootstrap, "install"), "ysKi", shim_package_folder(),
      module->name, (unsigned long long)(uintptr_t)module->table, interpreter[0] != '\0');
  if (cause == NULL) {
    shim_keep_interruption();
    return SHIM_REFUSE(OP_FAILED, "importing %s was interrupted", module->name);
  }
  const char* text = shim_py.PyBytes_AsString(cause);
  const int result = *text == '\0'
                         ? SHIM_OK
                         : shim_refuse(shim_blame_memory(ANEURALNETWORKS_OP_FAILED), "%s", text);
  shim_py.Py_DecRef(cause);
  if (result == SHIM_OK) module->installed = true;
  return result;
}

typedef struct {
  shim_python_module* module;
  int result;
} installation;

static void carry_out(void* pending) {
  installation* each = pending;
  // NumPy tries its BLAS as it is imported. One that is loaded too late is never torn down.
  shim_begin_exit_delay();
  each->result = install(each->module);
  shim_end_exit_delay();
}

int shim_python_install(shim_python_module* module) {
  if (module == NULL ? is_watched : module->installed) return SHIM_OK;
  installation pending = {.module = module};
  enum { IMPORT_BYTES = 24 << 20 };
  if (shim_has_room(IMPORT_BYTES) && shim_with_deep_stack(carry_out, &pending))
    return pending.result;
  return SHIM_REFUSE(OUT_OF_MEMORY, "no memory to import %s", module ? module->name : "nnapi_shim");
}

// Starting an interpreter of our own

// It ignores PYTHONHOME, PYTHONPATH and their like, and leaves the locale, stdio and signals alone.
static PyStatus initialize(void) {
  PyPreConfig early;
  shim_py.PyPreConfig_InitIsolatedConfig(&early);
  early.utf8_mode = 1;
  PyStatus status = shim_py.Py_PreInitialize(&early);
  if (shim_py.PyStatus_Exception(status)) return status;

  PyConfig config;
  shim_py.PyConfig_InitIsolatedConfig(&config);
  config.buffered_stdio = 0;  // Nothing would flush it: we never finalise.
  // pip counts what is in ~/.local as installed, so our dependencies may be there alone.
  config.isolated = 0;
  config.user_site_directory = !getauxval(AT_SECURE) && getenv("PYTHONNOUSERSITE") == NULL;
  status = shim_py.PyConfig_SetBytesString(&config, &config.program_name, interpreter);
  if (!shim_py.PyStatus_Exception(status)) status = shim_py.Py_InitializeFromConfig(&config);
  shim_py.PyConfig_Clear(&config);
  return status;
}

static void* start_interpreter(void* first_module) {
  fesetenv(FE_DFL_ENV);
  // Python takes SIGINT when _signal is first imported, unless the host handles it. So that no
  // later import does, import it now and undo that.
  struct sigaction host_action;
  sigaction(SIGINT, NULL, &host_action);
  const PyStatus status = initialize();
  if (shim_py.PyStatus_Exception(status)) {
    snprintf(fault, sizeof fault, "%.700s does not start: %s", interpreter,
             status.err_msg != NULL ? status.err_msg : "it exited");
    state = BROKEN;
    return NULL;
  }
  shim_py.Py_DecRef(shim_py.PyImport_ImportModule("_signal"));
  if (host_action.sa_handler == SIG_DFL) sigaction(SIGINT, &host_action, NULL);

  // If this fails, the caller's own try says why.
  state = RUNNING;
  shim_mute_refusals(true);
  shim_python_install(first_module);
  shim_py.PyEval_SaveThread();
  return NULL;
}

static int load_libpython(void) {
  char path[PATH_MAX];
  SHIM_TRY(shim_locate_interpreter(interpreter));
  SHIM_TRY(shim_locate_libpython(interpreter, path));
  // Global, because extension modules expect to find Python's symbols there.
  void* library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
  if (library == NULL)
    return shim_refuse(shim_blame_memory(ANEURALNETWORKS_OP_FAILED), "cannot load Python: %s",
                       dlerror());
  return shim_python_bind(library);
}

static int start(shim_python_module* first_module) {
  if (!shim_python_is_bound()) {
    SHIM_TRY(shim_python_is_in_host() ? shim_python_bind(RTLD_DEFAULT) : load_libpython());
  }
  if (shim_py.Py_IsFinalizing()) return SHIM_OK;
  if (shim_py.Py_IsInitialized()) {
    interpreter[0] = '\0';
    state = RUNNING;
    return SHIM_OK;
  }
  SHIM_TRY(shim_locate_interpreter(interpreter));
  pthread_t thread;
  has_starting_thread = true;
  const int result = shim_start_thread(&thread, start_interpreter, first_module);
  if (result == SHIM_OK) pthread_join(thread, NULL);
  has_starting_thread = false;
  return result;
}

bool shim_python_is_starting(void) { return has_starting_thread; }

bool shim_python_has_shut_down(void) {
  return state == SHUT_DOWN || (shim_python_is_bound() && shim_py.Py_IsFinalizing());
}

bool shim_python_is_running(void) { return state == RUNNING && !shim_python_has_shut_down(); }

int shim_python_start(shim_python_module* first_module) {
  if (state == NOT_STARTED) {
    pthread_mutex_lock(&starting);
    const int result = state == NOT_STARTED ? start(first_module) : SHIM_OK;
    pthread_mutex_unlock(&starting);
    SHIM_TRY(result);
  }
  if (shim_python_is_running()) return SHIM_OK;
  return SHIM_REFUSE(OP_FAILED, "%s", state == BROKEN ? fault : "the host's Python has shut down");
}

// os.fork does not wait for a thread that is only just adopting the interpreter, and any fork may
// give up waiting.
static void forget_starting_thread(void) {
  pthread_mutex_init(&starting, NULL);
  if (!has_starting_thread) return;
  strcpy(fault, "this process was forked while Python was starting");
  state = BROKEN;
}

__attribute__((constructor)) static void register_fork_handler(void) {
  pthread_atfork(NULL, NULL, forget_starting_thread);
}
