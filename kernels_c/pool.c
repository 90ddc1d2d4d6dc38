#include "kernels_c/pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernels_c/clock.h"
#include "kernels_c/float_mode.h"

// A waiting thread spins, and yields its core only now and then: system calls would slow a second
// thread on that core. A worker finally sleeps. It stays awake longer inside a run, where the next
// step is near, than between runs.
enum { SPINS_BEFORE_YIELDING = 256, AWAKE_IN_RUN_NS = 2000000, AWAKE_BETWEEN_RUNS_NS = 200000 };

// The host may have made the default stack too small for a kernel.
enum { WORKER_STACK_BYTES = 2 << 20 };

// The unclaimed tiles of one thread's share. It is one word, so that a claim is one CAS. The job
// cannot end while a claimed tile is unfinished, so even a late thread may read it after a claim.
typedef struct {
  uint64_t next : 24, end : 24, threads : 16;
} share;

typedef struct {
  alignas(64) _Atomic share tiles;
  alignas(64) atomic_uint asleep;  // The futex that the worker sleeps on.
  pthread_t worker;
} thread_slot;

static struct {
  alignas(64) atomic_uint job_number;
  atomic_uint threads;  // Of the current or the last owner.
  atomic_bool owned;
  nk_task task;
  void* context;
  bool flushes_denormals;
  uint32_t workers;
  cpu_set_t cores;  // The workers' affinity.
  alignas(64) atomic_uint unfinished_tiles;
  thread_slot slots[NK_MAX_THREADS];
} pool;

static void wait_briefly(uint32_t attempt) {
  if (attempt % SPINS_BEFORE_YIELDING == SPINS_BEFORE_YIELDING - 1) {
    sched_yield();
    return;
  }
#ifdef __x86_64__
  _mm_pause();
#else
  __asm__ volatile("yield");
#endif
}

// Work stealing: the owner of a share takes tiles from its front, and other threads from its back.
static bool claim_tile(uint32_t owner, uint32_t thread, uint32_t* tile) {
  share seen = atomic_load_explicit(&pool.slots[owner].tiles, memory_order_relaxed);
  while (seen.next < seen.end && thread < seen.threads) {
    share rest = seen;
    *tile = owner == thread ? rest.next++ : --rest.end;
    if (atomic_compare_exchange_weak(&pool.slots[owner].tiles, &seen, rest)) return true;
  }
  return false;
}

static void run_tiles(uint32_t thread) {
  const uint32_t threads = atomic_load(&pool.threads);
  for (uint32_t i = 0; i < threads; i++) {
    uint32_t tile, done = 0;
    for (; claim_tile((thread + i) % threads, thread, &tile); done++) {
      if (done == 0 && nk_flushes_denormals() != pool.flushes_denormals) {
        nk_enter_kernel_float_mode(pool.flushes_denormals);
      }
      pool.task(pool.context, tile, thread);
    }
    if (done > 0) atomic_fetch_sub(&pool.unfinished_tiles, done);
  }
}

static bool has_new_job(uint32_t thread, uint32_t last_job) {
  return atomic_load(&pool.job_number) != last_job && thread < atomic_load(&pool.threads);
}

static void sleep_until_woken(uint32_t thread, uint32_t last_job) {
  atomic_uint* asleep = &pool.slots[thread].asleep;
  atomic_store(asleep, 1);
  // A job posted before the store above found us awake and sent no wake-up.
  if (!has_new_job(thread, last_job)) syscall(SYS_futex, asleep, FUTEX_WAIT_PRIVATE, 1, NULL);
  atomic_store(asleep, 0);
}

static void wake(uint32_t thread) {
  atomic_uint* asleep = &pool.slots[thread].asleep;
  if (atomic_load(asleep) && atomic_exchange(asleep, 0)) {
    syscall(SYS_futex, asleep, FUTEX_WAKE_PRIVATE, 1);
  }
}

static void wait_for_job(uint32_t thread, uint32_t last_job) {
  uint64_t idle_since = 0;
  for (uint32_t attempt = 0; !has_new_job(thread, last_job); attempt++) {
    wait_briefly(attempt);
    if (attempt == SPINS_BEFORE_YIELDING) idle_since = nk_now_ns();
    if (attempt == 0 || attempt % SPINS_BEFORE_YIELDING != 0) continue;
    const uint64_t limit = atomic_load(&pool.owned) ? AWAKE_IN_RUN_NS : AWAKE_BETWEEN_RUNS_NS;
    if (nk_now_ns() - idle_since > limit) {
      sleep_until_woken(thread, last_job);
      attempt = 0;
    }
  }
}

static void* work(void* argument) {
  const uint32_t thread = (uint32_t)(uintptr_t)argument;
  pthread_setname_np(pthread_self(), "nnapi-shim");
  nk_enter_kernel_float_mode(false);
  for (;;) {
    const uint32_t job = atomic_load(&pool.job_number);
    run_tiles(thread);
    wait_for_job(thread, job);
  }
  return NULL;
}

// If the system refuses a thread, the others take over its share.
static void start_workers(uint32_t count) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  // Workers inherit a full mask, so that the host's signals never land on them.
  sigset_t all, previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  for (; pool.workers < count; pool.workers++) {
    const uintptr_t thread = pool.workers + 1;
    if (pthread_create(&pool.slots[thread].worker, &attributes, work, (void*)thread) != 0) break;
  }
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  pthread_attr_destroy(&attributes);
}

// Gives the workers the caller's affinity, which new ones inherit. Returns the number of cores.
static uint32_t follow_affinity(void) {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return NK_MAX_THREADS;
  if (!CPU_EQUAL(&cores, &pool.cores)) {
    pool.cores = cores;
    for (uint32_t thread = 1; thread <= pool.workers; thread++) {
      pthread_setaffinity_np(pool.slots[thread].worker, sizeof cores, &cores);
    }
  }
  return (uint32_t)CPU_COUNT(&cores);
}

bool nk_pool_acquire(uint32_t threads) {
  if (atomic_exchange(&pool.owned, true)) return false;
  const uint32_t cores = follow_affinity();
  if (threads > cores) threads = cores;
  atomic_store(&pool.threads, threads);
  if (pool.workers < threads - 1) start_workers(threads - 1);
  return true;
}

void nk_pool_run(nk_task task, void* context, uint32_t tiles) {
  const uint32_t threads = atomic_load(&pool.threads);
  pool.task = task;
  pool.context = context;
  pool.flushes_denormals = nk_flushes_denormals();
  atomic_store_explicit(&pool.unfinished_tiles, tiles, memory_order_relaxed);
  const uint32_t shares = threads < tiles ? threads : tiles;
  for (uint64_t i = 0; i < shares; i++) {
    const share part = {i * tiles / shares, (i + 1) * tiles / shares, threads};
    atomic_store_explicit(&pool.slots[i].tiles, part, memory_order_release);
  }
  atomic_fetch_add(&pool.job_number, 1);
  for (uint32_t thread = 1; thread < shares; thread++) wake(thread);

  run_tiles(0);
  for (uint32_t attempt = 0; atomic_load(&pool.unfinished_tiles) > 0; attempt++) {
    wait_briefly(attempt);
  }
}

void nk_pool_release(void) { atomic_store(&pool.owned, false); }

// Only the forking thread lives on in a child, and it was not inside a run.
static void forget_workers(void) {
  if (atomic_load(&pool.owned) || pool.workers > 0) memset(&pool, 0, sizeof pool);
}

__attribute__((constructor)) static void register_fork_handler(void) {
  pthread_atfork(NULL, NULL, forget_workers);
}
