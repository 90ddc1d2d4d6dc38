#include "nnapi_shim/csrc/thread.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#include "nnapi_shim/csrc/refusal.h"

enum { STACK_BYTES = 8 << 20 };

// pthread_create gives one error for too many threads and for too little memory.
static bool has_room_for_stack(void) {
  const size_t size = 2 * STACK_BYTES;
  void* room = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return room != MAP_FAILED && munmap(room, size) == 0;
}

int shim_start_thread(pthread_t* thread, void* (*work)(void*), void* argument) {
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
  if (!has_room_for_stack()) return SHIM_REFUSE(OUT_OF_MEMORY, "no memory for a thread's stack");
  return SHIM_REFUSE(RESOURCE_EXHAUSTED_TRANSIENT, "cannot start a thread: %s", strerror(error));
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void shim_lock(void) { pthread_mutex_lock(&lock); }

void shim_unlock(void) { pthread_mutex_unlock(&lock); }

// Registered first, so taken last: a fork first waits for calls that may need this lock.
__attribute__((constructor(101))) static void register_fork_handlers(void) {
  pthread_atfork(shim_lock, shim_unlock, shim_unlock);
}
