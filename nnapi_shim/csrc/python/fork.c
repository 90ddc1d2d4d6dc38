#include "nnapi_shim/csrc/python/fork.h"

#include <pthread.h>

#include "nnapi_shim/csrc/python/entry.h"
#include "nnapi_shim/csrc/python/startup.h"
#include "nnapi_shim/csrc/python/symbols.h"
#include "nnapi_shim/csrc/python/thread_state.h"

// Two timeouts break the deadlocks that a host can cause. A fork stops waiting for visits, since
// one of them may be waiting for the forking thread.
enum { MAX_DRAIN_SECONDS = 30 };
// A visit stops waiting for a fork under way, since the host's own fork handlers may need a lock
// that the visiting thread holds. The gate is then bypassed until that fork is over.
enum { MAX_FORK_SECONDS = 1 };

static struct {
  pthread_mutex_t mutex;
  pthread_cond_t changed;
  int visitors, forks;  // Both count threads.
  int waiting_forks;    // Those of `forks` that still wait for visitors.
  bool is_bypassed;
} gate = {.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static _Thread_local struct {
  int visits, closings;
  // For a fork that does not come from os.fork.
  bool closed_gate, runs_hooks;
  shim_python_visit visit;
} this_thread;

static void change(int* count, int by) {
  pthread_mutex_lock(&gate.mutex);
  *count += by;
  if (gate.forks == 0) gate.is_bypassed = false;
  if (gate.forks > 0 || count == &gate.forks) pthread_cond_broadcast(&gate.changed);
  pthread_mutex_unlock(&gate.mutex);
}

static struct timespec seconds_from_now(int seconds) {
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  time.tv_sec += seconds;
  return time;
}

static bool changes_by(struct timespec limit) {
  return pthread_cond_timedwait(&gate.changed, &gate.mutex, &limit) == 0;
}

static bool is_open(void) {
  return gate.forks == 0 || gate.is_bypassed || this_thread.closings > 0;
}

static bool try_to_pass(bool wait) {
  pthread_mutex_lock(&gate.mutex);
  while (wait && !is_open()) {
    const bool is_forking = gate.waiting_forks < gate.forks;
    if (!changes_by(seconds_from_now(MAX_FORK_SECONDS)) && is_forking) {
      gate.is_bypassed = gate.forks > 0;
    }
  }
  const bool passes = is_open();
  gate.visitors += passes;
  pthread_mutex_unlock(&gate.mutex);
  return passes;
}

void shim_fork_pass_in(void) {
  if (this_thread.visits++ > 0 || try_to_pass(false)) return;
  void* paused = shim_python_pause();
  try_to_pass(true);
  shim_python_resume(paused);
}

void shim_fork_pass_out(void) {
  if (--this_thread.visits == 0) change(&gate.visitors, -1);
}

int shim_visit_depth(void) { return this_thread.visits; }

void shim_fork_close_gate(void) {
  if (this_thread.closings++ > 0) return;
  const struct timespec limit = seconds_from_now(MAX_DRAIN_SECONDS);
  void* paused = shim_python_pause();
  pthread_mutex_lock(&gate.mutex);
  gate.forks++, gate.waiting_forks++;
  while (gate.visitors > (this_thread.visits > 0) && changes_by(limit)) {
  }
  gate.waiting_forks--;
  pthread_mutex_unlock(&gate.mutex);
  shim_python_resume(paused);
}

void shim_fork_open_gate(void) {
  if (this_thread.closings > 0 && --this_thread.closings == 0) change(&gate.forks, -1);
}

// A thread that forks with the GIL is in os.fork, which runs Python's hooks itself; one of those
// closes the gate. For any other thread we do what os.fork does.
static void before_fork(void) {
  this_thread.closed_gate = !shim_python_holds_gil();
  this_thread.runs_hooks = false;
  if (!this_thread.closed_gate) return;
  shim_fork_close_gate();
  // Before glibc 2.36, loading OpenBLAS waits for this very fork, and keeps the GIL meanwhile.
  if (shim_python_is_starting()) return;
  this_thread.runs_hooks = shim_python_enter_if_running(&this_thread.visit);
  if (this_thread.runs_hooks) shim_py.PyOS_BeforeFork();
}

static void after_fork_in_parent(void) {
  if (this_thread.runs_hooks) {
    shim_py.PyOS_AfterFork_Parent();
    shim_python_leave(&this_thread.visit);
  }
  if (this_thread.closed_gate) shim_fork_open_gate();
}

static void after_fork_in_child(void) {
  pthread_mutex_init(&gate.mutex, NULL);
  pthread_cond_init(&gate.changed, NULL);
  gate.visitors = this_thread.visits > 0;
  gate.forks = gate.waiting_forks = this_thread.closings = 0;
  gate.is_bypassed = false;
  if (!this_thread.runs_hooks) return;
  shim_py.PyOS_AfterFork_Child();
  // Python aborts if its only thread state is deleted, so this one gets a use that never ends.
  shim_py.PyGILState_Ensure();
  shim_python_leave(&this_thread.visit);
}

__attribute__((constructor)) static void register_fork_handlers(void) {
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
