// The process's one thread pool. It survives fork: the child starts workers of its own.
#ifndef NK_POOL_H
#define NK_POOL_H

#include <stdbool.h>
#include <stdint.h>

#define NK_MAX_THREADS 256

// `thread` is below the count given to nk_pool_acquire, and no two running tasks share one.
typedef void (*nk_task)(void* context, uint32_t tile, uint32_t thread);

// Takes the pool for up to `threads` threads, the caller among them. They keep to the cores that
// the caller may use, and are no more than those. It never waits: false means that the pool is
// busy, and the caller should compute alone.
bool nk_pool_acquire(uint32_t threads);

// Runs `task` once for each of fewer than 2^24 tiles and returns when all are done. A thread begins
// with the same share of the tiles in every call, which keeps its data in its cache, and then takes
// over tiles of the others, so that a descheduled thread holds up nothing it has not started.
// The workers flush denormals if the caller does.
void nk_pool_run(nk_task task, void* context, uint32_t tiles);

void nk_pool_release(void);

#endif
