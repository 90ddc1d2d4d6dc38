// A cluster's threads are fibers. Each warp runs as far as it can before the next one starts, so a
// missing barrier shows.
#include "grid.h"

#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "include/emulator.h"
#include "kernels_c/float_mode.h"

enum { WARP = 32, MAX_THREADS = 1024, MAX_CLUSTER = 8, STACK_BYTES = 128 << 10 };
enum { JUNK = 0xff };  // NaN as a float of any size.
enum { MAX_IDLE_ROUNDS = 1000 };

typedef struct {
  unsigned expected, arrived, generation;
} barrier;

typedef struct {
  unsigned waiting, returned;  // A bit for each lane.
  unsigned masks[WARP];
  void* posts[WARP];
} warp;

typedef struct {
  emulator_block visible;
  barrier barrier;
  warp warps[MAX_THREADS / WARP];
} block;

typedef struct {
  emulator_thread visible;
  warp* warp;
  const barrier* awaited;  // NULL, or it sleeps while that has this generation.
  unsigned generation, cluster_generation;
  bool is_parked;  // Between two kernels, so that it can be resumed for the next.
  char* stack;
  void* resume[5];
} fiber;

emulator_thread* emulator_running;

static const emulator_launch* launch;
static block blocks[MAX_CLUSTER];
static fiber fibers[MAX_CLUSTER * MAX_THREADS];
static barrier cluster_barrier;
static bool has_yielded, are_variables_hidden;
static void* scheduler[5];
static sigjmp_buf failure;
static char failure_text[256];

#define SELF ((fiber*)emulator_running)
#define LANE (emulator_running->index.x % WARP)

// Memory

static size_t round_up(size_t size, size_t multiple) { return size + -size % multiple; }

char* emulator_map(uint64_t size, uint64_t alignment) {
  const size_t page = getpagesize(), usable = round_up(size, page);
  char* pages = mmap(NULL, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED || mprotect(pages + page, usable, PROT_READ | PROT_WRITE)) return NULL;
  return (char*)memset(pages + page, JUNK, usable) + usable - round_up(size, alignment);
}

void emulator_unmap(char* memory, uint64_t size) {
  const size_t page = getpagesize();
  munmap(memory - (uintptr_t)memory % page - page, round_up(size, page) + 2 * page);
}

// The first block's first access to any of them shows whether it has awaited its inputs.
static void hide_variables(bool hides) {
  for (const emulator_mapping* v = launch->variables; v < launch->variables + SHIM_GPU_MAX_ARGS;
       v++) {
    const size_t before = (uintptr_t)v->memory % getpagesize();
    if (v->size)
      mprotect(v->memory - before, before + v->size, hides ? PROT_NONE : PROT_READ | PROT_WRITE);
  }
  are_variables_hidden = hides;
}

char* emulator_shared_of(unsigned cluster_rank) {
  if (cluster_rank >= launch->cluster_blocks) emulator_fail("the cluster has no such block");
  return blocks[cluster_rank].visible.shared;
}

float emulator_widen(unsigned short half) {
  _Float16 value;
  memcpy(&value, &half, sizeof half);
  return value;
}

unsigned short emulator_narrow(float value) {
  unsigned short half;
  memcpy(&half, &(_Float16){value}, sizeof half);
  return half;
}

// Switching. swapcontext would make a system call each time.

__attribute__((noipa)) static void jump(void** to) { __builtin_longjmp(to, 1); }

__attribute__((noipa)) static void transfer(void** from, void** to) {
  if (__builtin_setjmp(from) == 0) jump(to);
}

static void pause_fiber(void) { transfer(SELF->resume, scheduler); }

void emulator_yield(void) {
  has_yielded = true;
  pause_fiber();
}

void emulator_fail(const char* cause) {
  snprintf(failure_text, sizeof failure_text, "%s, in thread %u of block %u", cause,
           emulator_running->index.x, emulator_running->block->index.x);
  siglongjmp(failure, 1);
}

// Barriers

static void open_if_full(barrier* b) {
  if (b->arrived == 0 || b->arrived < b->expected) return;
  *b = (barrier){b->expected, .generation = b->generation + 1};
}

static unsigned arrive(barrier* b) {
  const unsigned generation = b->generation;
  b->arrived++;
  open_if_full(b);
  return generation;
}

static void sleep_on(const barrier* b, unsigned generation) {
  SELF->awaited = b;
  SELF->generation = generation;
  pause_fiber();
  SELF->awaited = NULL;
}

void emulator_sync_block(void) {
  barrier* b = &((block*)emulator_running->block)->barrier;
  sleep_on(b, arrive(b));
}

void emulator_cluster_arrive(void) { SELF->cluster_generation = arrive(&cluster_barrier); }

void emulator_cluster_wait(void) { sleep_on(&cluster_barrier, SELF->cluster_generation); }

static void release_lanes(warp* w, unsigned mask) {
  if (((w->waiting | w->returned) & mask) == mask) w->waiting &= ~mask;
}

void emulator_sync_lanes(unsigned mask) {
  warp* w = SELF->warp;
  if (!(mask >> LANE & 1)) emulator_fail("a lane is not in its own mask");
  w->masks[LANE] = mask;
  w->waiting |= 1u << LANE;
  release_lanes(w, mask);
  if (w->waiting >> LANE & 1) pause_fiber();
}

void* const* emulator_gather_lanes(unsigned mask, const void* mine) {
  SELF->warp->posts[LANE] = (void*)mine;
  emulator_sync_lanes(mask);
  return SELF->warp->posts;
}

static void leave(barrier* b) {
  b->expected--;
  open_if_full(b);
}

// Fibers

#define EIGHT(a) (a)[0], (a)[1], (a)[2], (a)[3], (a)[4], (a)[5], (a)[6], (a)[7]
#define SIXTEEN(a) EIGHT(a), EIGHT(a + 8)
_Static_assert(SHIM_GPU_MAX_ARGS == 64, "a kernel gets them all, and ignores those it lacks");

static void run_kernels(void) {
  for (;;) {
    void* const* a = launch->arguments;
    SELF->is_parked = false;
    ((void (*)(void*, ...))launch->entry)(SIXTEEN(a), SIXTEEN(a + 16), SIXTEEN(a + 32),
                                          SIXTEEN(a + 48));
    if (!emulator_running->has_awaited) emulator_fail("a thread never called await_inputs()");
    warp* w = SELF->warp;
    w->returned |= 1u << LANE;
    w->posts[LANE] = NULL;
    for (unsigned lane = 0; w->waiting != 0 && lane < WARP; lane++) {
      if (w->waiting >> lane & 1) release_lanes(w, w->masks[lane]);
    }
    leave(&((block*)emulator_running->block)->barrier);
    leave(&cluster_barrier);
    SELF->is_parked = true;
    pause_fiber();
  }
}

__attribute__((noipa)) static void start_afresh(fiber* f) {
  if (f->stack == NULL) {
    f->stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  }
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = (stack_t){.ss_sp = f->stack, .ss_size = STACK_BYTES};
  makecontext(&context, run_kernels, 0);
  if (__builtin_setjmp(scheduler) == 0) setcontext(&context);
}

static bool can_run(const fiber* f, unsigned lane) {
  if ((f->warp->waiting | f->warp->returned) >> lane & 1) return false;
  return f->awaited == NULL || f->awaited->generation != f->generation;
}

// Returns whether any lane got further.
static bool run_warp(fiber* lanes, unsigned count) {
  for (bool has_moved = false;; has_moved = true) {
    bool moves = false;
    for (unsigned lane = 0; lane < count; lane++) {
      fiber* f = &lanes[lane];
      if (!can_run(f, lane)) continue;
      emulator_running = &f->visible;
      has_yielded = false;
      if (f->resume[0] == NULL && f->resume[1] == NULL) {
        start_afresh(f);
      } else {
        transfer(scheduler, f->resume);
      }
      moves |= !has_yielded;
    }
    if (!moves) return has_moved;
  }
}

static void prepare_block(unsigned rank, emulator_index index) {
  block* b = &blocks[rank];
  const unsigned threads = launch->threads;
  b->visible = (emulator_block){index, b->visible.shared};
  memset(b->visible.shared, JUNK, launch->shared_bytes);
  b->barrier = (barrier){.expected = threads};
  memset(b->warps, 0, round_up(threads, WARP) / WARP * sizeof(warp));
  if (threads % WARP != 0) b->warps[threads / WARP].returned = ~0u << threads % WARP;
  for (unsigned i = 0; i < threads; i++) {
    fiber* f = &fibers[rank * threads + i];
    f->visible = (emulator_thread){{i, 0, 0}, &b->visible};
    f->warp = &b->warps[i / WARP];
    f->awaited = NULL;
    if (!f->is_parked) memset(f->resume, 0, sizeof f->resume);  // A failure left it in a kernel.
  }
}

static void run_cluster(unsigned number) {
  const unsigned size = launch->cluster_blocks, threads = launch->threads;
  for (unsigned rank = 0; rank < size; rank++) {
    prepare_block(rank, (emulator_index){number * size + rank, 0, 0});
  }
  if (launch->static_shared != NULL) {
    memset(launch->static_shared, JUNK, launch->static_shared_end - launch->static_shared);
  }
  cluster_barrier = (barrier){.expected = size * threads};
  for (unsigned idle_rounds = 0; cluster_barrier.expected > 0;) {
    if (++idle_rounds > MAX_IDLE_ROUNDS) emulator_fail("the threads wait for each other");
    for (unsigned rank = 0; rank < size; rank++) {
      for (unsigned i = 0; i < threads; i += WARP) {
        const unsigned lanes = threads - i < WARP ? threads - i : WARP;
        if (run_warp(&fibers[rank * threads + i], lanes)) idle_rounds = 0;
      }
    }
  }
}

static void run_grid(void) {
  // Backwards, since no kernel may count on an order, and forwards is the one that they would.
  for (unsigned i = launch->blocks / launch->cluster_blocks; i-- > 0;) run_cluster(i);
}

static void catch_fault(int signal) {
  if (signal == SIGSEGV && are_variables_hidden) {
    if (!emulator_running->has_awaited) emulator_fail("an access comes before await_inputs()");
    hide_variables(false);
    return;  // To the same access.
  }
  emulator_fail(signal == SIGSEGV ? "an access is out of bounds"
                                  : "an access is misaligned or past its array");
}

static const char* objection(unsigned cluster_size) {
  if (launch->threads > MAX_THREADS) return "the block is too large";
  if (cluster_size > MAX_CLUSTER) return "the cluster is too large";
  if (cluster_size > 1 && launch->static_shared != launch->static_shared_end) {
    return "the emulator cannot give a cluster __shared__ variables";
  }
  return launch->blocks % cluster_size != 0 ? "clusters do not tile the grid" : NULL;
}

const char* emulator_run(const emulator_launch* wanted) {
  launch = wanted;
  const unsigned cluster_size = launch->cluster_blocks;
  if (objection(cluster_size) != NULL) return objection(cluster_size);
  for (unsigned i = 0; i < cluster_size; i++) {
    blocks[i].visible.shared = emulator_map(launch->shared_bytes, 128);
  }

  static const int signals[] = {SIGSEGV, SIGILL, SIGTRAP};
  struct sigaction hosts[3];
  for (int i = 0; i < 3; i++) {
    sigaction(signals[i], &(struct sigaction){.sa_handler = catch_fault}, &hosts[i]);
  }
  const nk_float_mode host_mode = nk_enter_kernel_float_mode(false);
  failure_text[0] = '\0';
  hide_variables(true);
  if (sigsetjmp(failure, true) == 0) run_grid();
  hide_variables(false);
  nk_set_float_mode(host_mode);
  for (int i = 0; i < 3; i++) sigaction(signals[i], &hosts[i], NULL);

  for (unsigned i = 0; i < cluster_size; i++) {
    emulator_unmap(blocks[i].visible.shared, launch->shared_bytes);
  }
  return failure_text[0] != '\0' ? failure_text : NULL;
}
