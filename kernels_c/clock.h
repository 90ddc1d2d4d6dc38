#ifndef NK_CLOCK_H
#define NK_CLOCK_H

#include <stdint.h>
#include <time.h>

// The monotonic clock, which is also Python's time.monotonic_ns.
static inline uint64_t nk_now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

#endif
