#include "nnapi_shim/csrc/python/stack.h"

#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "nnapi_shim/csrc/python/symbols.h"

enum { ENOUGH_BYTES = 512 << 10, TEMPORARY_BYTES = 8 << 20, GUARD_BYTES = 64 << 10 };

typedef struct {
  void* lowest;
  size_t size;
} stack;

static _Thread_local stack current;
static _Thread_local int lifts;  // The visits under way that have lifted Python's guard.

// makecontext passes only ints.
static _Thread_local struct {
  void (*work)(void*);
  void* argument;
} pending;

static void do_pending(void) { pending.work(pending.argument); }

static uintptr_t height_of(const void* address) {
  pthread_attr_t attributes;
  if (current.size == 0 && pthread_getattr_np(pthread_self(), &attributes) == 0) {
    pthread_attr_getstack(&attributes, &current.lowest, &current.size);
    pthread_attr_destroy(&attributes);
  }
  return (uintptr_t)address - (uintptr_t)current.lowest;
}

bool shim_is_on_this_stack(const void* address) {
  const uintptr_t height = height_of(address);
  return height < current.size;
}

// False too on the stack of a host's coroutine, which lies elsewhere and has no known size.
static bool has_enough(void) {
  const void* frame = __builtin_frame_address(0);
  return shim_is_on_this_stack(frame) && height_of(frame) >= ENOUGH_BYTES;
}

static bool has_movable_guard(void) {
  return shim_py.PyUnstable_ThreadState_SetStackProtection != NULL;
}

// Python 3.14.0 takes any stack but the thread's for an overflow. Its guard then has to do.
static bool may_switch(void) { return PY_VERSION_HEX < 0x030E0000 || has_movable_guard(); }

// Puts it on a temporary stack or, given NULL, back on the thread's own. While it is lifted it lies
// at address 0 instead, where it never trips.
static void move_guard(void* temporary) {
  if (!has_movable_guard()) return;
  PyThreadState* thread = shim_py.PyThreadState_GetUnchecked();
  if (temporary != NULL || lifts > 0) {
    shim_py.PyUnstable_ThreadState_SetStackProtection(thread, temporary, TEMPORARY_BYTES);
  } else {
    shim_py.PyUnstable_ThreadState_ResetStackProtection(thread);
  }
}

bool shim_lift_stack_guard(void) {
  if (!has_movable_guard() || has_enough()) return false;
  lifts++;
  move_guard(NULL);
  return true;
}

void shim_restore_stack_guard(void) {
  lifts--;
  move_guard(NULL);
}

static void do_pending_on(stack temporary) {
  ucontext_t caller, callee;
  getcontext(&callee);
  callee.uc_stack = (stack_t){.ss_sp = temporary.lowest, .ss_size = temporary.size};
  callee.uc_link = &caller;
  makecontext(&callee, do_pending, 0);
  swapcontext(&caller, &callee);
}

bool shim_with_deep_stack(void (*work)(void*), void* argument) {
  if (has_enough() || !may_switch()) {
    work(argument);
    return true;
  }
  char* pages = mmap(NULL, GUARD_BYTES + TEMPORARY_BYTES, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) return false;
  mprotect(pages, GUARD_BYTES, PROT_NONE);

  const stack previous = current;
  current = (stack){pages + GUARD_BYTES, TEMPORARY_BYTES};
  pending.work = work;
  pending.argument = argument;
  move_guard(current.lowest);
  do_pending_on(current);
  move_guard(NULL);
  current = previous;
  munmap(pages, GUARD_BYTES + TEMPORARY_BYTES);
  return true;
}
