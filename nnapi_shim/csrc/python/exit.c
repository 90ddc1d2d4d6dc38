#include "nnapi_shim/csrc/python/exit.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "nnapi_shim/csrc/base/refusal.h"
#include "nnapi_shim/csrc/base/thread.h"
#include "nnapi_shim/csrc/python/entry.h"
#include "nnapi_shim/csrc/python/startup.h"

// A call might be waiting for the exiting thread, so the exit goes ahead in the end.
enum { MAX_WAIT_MILLISECONDS = 30000 };

// No lock guards these, since hosts call `exit` from signal handlers.
static atomic_int delays;
static atomic_bool is_exiting, is_main_thread_exiting, expects_destructors;

static _Thread_local struct {
  int delays;
  bool is_finalizing_python;
} this_thread;

bool shim_begin_exit_delay(void) {
  this_thread.delays++;
  delays++;
  return !is_exiting || this_thread.is_finalizing_python;
}

void shim_end_exit_delay(void) {
  delays--;
  this_thread.delays--;
}

static bool host_is_exiting(void) { return is_exiting || shim_python_has_shut_down(); }

static bool is_delayed(void) { return delays > this_thread.delays; }

static void await_other_threads(void) {
  // A Python that has shut down has stopped its threads for good.
  if (atomic_exchange(&is_exiting, true) || shim_python_has_shut_down() || !is_delayed()) return;
  void* paused = shim_python_pause();
  for (int waited = 0; waited < MAX_WAIT_MILLISECONDS && is_delayed(); waited++) usleep(1000);
  shim_python_resume(paused);
}

void shim_watch_exit(void) { atexit(await_other_threads); }

bool shim_expect_destructors(void) {
  expects_destructors = true;
  return !is_main_thread_exiting || shim_is_main_thread();
}

static void before_exit_handlers(void* unused) {
  (void)unused;
  is_main_thread_exiting = true;
  if (expects_destructors) await_other_threads();
}

// How C++ registers the destructor of a thread_local. `exit` runs its thread's before any handler.
extern int __cxa_thread_atexit_impl(void (*destructor)(void*), void* object, void* library);
extern void* __dso_handle;

void shim_before_python_exits(void) {
  this_thread.is_finalizing_python = true;
  await_other_threads();
}

static void forget_other_threads(void) { delays = this_thread.delays; }

__attribute__((constructor)) static void register_handlers(void) {
  shim_quieten_refusals_when(host_is_exiting);
  pthread_atfork(NULL, NULL, forget_other_threads);
  // Any other thread also runs its destructors when it merely ends.
  if (shim_is_main_thread()) __cxa_thread_atexit_impl(before_exit_handlers, NULL, &__dso_handle);
}
