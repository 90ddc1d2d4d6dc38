#include "nnapi_shim/csrc/base/thread.h"

#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "nnapi_shim/csrc/base/refusal.h"
#include "nnapi_shim/csrc/base/shortage.h"

enum { STACK_BYTES = 8 << 20, SPARE_BYTES = 2 << 20 };

int shim_start_thread(pthread_t* thread, void* (*work)(void*), void* argument) {
  if (!shim_has_room(STACK_BYTES + SPARE_BYTES)) {
    return SHIM_REFUSE(OUT_OF_MEMORY, "no memory to start a thread");
  }
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  sigset_t all, previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const int error = pthread_create(thread, &attributes, work, argument);
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  pthread_attr_destroy(&attributes);
  if (error == 0) return SHIM_OK;
  return shim_refuse(shim_blame_memory(ANEURALNETWORKS_RESOURCE_EXHAUSTED_TRANSIENT),
                     "cannot start a thread: %s", strerror(error));
}

bool shim_is_main_thread(void) { return syscall(SYS_gettid) == getpid(); }

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void shim_lock(void) { pthread_mutex_lock(&lock); }

void shim_unlock(void) { pthread_mutex_unlock(&lock); }

// Registered first, so taken last: a fork first waits for calls that may need this lock.
__attribute__((constructor(101))) static void register_fork_handlers(void) {
  pthread_atfork(shim_lock, shim_unlock, shim_unlock);
}
