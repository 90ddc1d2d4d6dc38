#include <sched.h>
#include <stdio.h>

#include "kernels_c/kernel.h"
#include "kernels_c/pool.h"

// Reads up to two numbers from a file. Those it lacks keep their values.
static void read_numbers(const char* path, long* first, long* second) {
  FILE* file = fopen(path, "re");
  if (file == NULL) return;
  long a, b;
  const int count = fscanf(file, "%ld %ld", &a, &b);
  if (count >= 1) *first = a;
  if (count == 2) *second = b;
  fclose(file);
}

// A container sees its own cgroup at the root. No quota reads as "max" (v2) or -1 (v1).
static int64_t cgroup_cores(void) {
  long quota = -1, period = 0, unused;
  read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", &quota, &unused);
  read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us", &period, &unused);
  read_numbers("/sys/fs/cgroup/cpu.max", &quota, &period);
  return quota > 0 && period > 0 ? nk_ceil_div(quota, period) : NK_MAX_THREADS;
}

uint32_t nk_usable_cores(void) {
  cpu_set_t allowed;
  // The call fails only on a machine with more cores than the set can hold.
  const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  const int64_t cores = known ? CPU_COUNT(&allowed) : NK_MAX_THREADS;
  return (uint32_t)nk_min(nk_min(cores, cgroup_cores()), NK_MAX_THREADS);
}
