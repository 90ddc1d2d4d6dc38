#include "kernels_c/cores.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

#include "kernels_c/kernel.h"
#include "kernels_c/pool.h"

// Reads up to two numbers from a file. An output is left as it is if its number is missing.
static void read_numbers(char* folder, const char* name, long* first, long* second) {
  char* end = folder + strlen(folder);
  strcpy(end, name);
  FILE* file = fopen(folder, "re");
  *end = '\0';
  if (file == NULL) return;
  long a, b;
  const int count = fscanf(file, "%ld %ld", &a, &b);
  if (count >= 1) *first = a;
  if (count == 2) *second = b;
  fclose(file);
}

// A group is bound by its ancestors' quotas too. In a container, only the root may be visible.
// No quota reads as "max" (version 2) or -1 (version 1).
static int64_t least_quota(const char* root, const char* controller, const char* group) {
  enum { MAX_NAME_LENGTH = 32 };
  char folder[PATH_MAX];
  const int length =
      snprintf(folder, sizeof folder - MAX_NAME_LENGTH, "%s%s%s", root, controller, group);
  int64_t cores = NK_MAX_THREADS;
  if (length >= (int)sizeof folder - MAX_NAME_LENGTH) return cores;
  for (char* end = folder + length; end != NULL; end = strrchr(folder + strlen(root), '/')) {
    *end = '\0';
    long quota = -1, period = 0, unused;
    read_numbers(folder, "/cpu.cfs_quota_us", &quota, &unused);
    read_numbers(folder, "/cpu.cfs_period_us", &period, &unused);
    read_numbers(folder, "/cpu.max", &quota, &period);
    if (quota > 0 && period > 0) cores = nk_min(cores, 1 + (quota - 1) / period);
  }
  return cores;
}

static bool lists_cpu(char* controllers) {
  for (const char* name; (name = strsep(&controllers, ",")) != NULL;) {
    if (strcmp(name, "cpu") == 0) return true;
  }
  return false;
}

uint32_t nk_quota_cores(const char* membership, const char* root) {
  int64_t cores = NK_MAX_THREADS;
  FILE* file = fopen(membership, "re");
  if (file == NULL) return (uint32_t)cores;
  // Each line is "number:controllers:group", with no controllers in version 2.
  for (char line[PATH_MAX]; fgets(line, sizeof line, file) != NULL;) {
    char* rest = line;
    strsep(&rest, ":");
    char* controllers = strsep(&rest, ":");
    const char* group = strsep(&rest, "\n");
    if (group == NULL) continue;
    const bool unified = *controllers == '\0';
    if (unified || lists_cpu(controllers)) {
      cores = nk_min(cores, least_quota(root, unified ? "" : "/cpu", group));
    }
  }
  fclose(file);
  return (uint32_t)cores;
}

uint32_t nk_usable_cores(void) {
  cpu_set_t allowed;
  // The call fails only on a machine with more cores than the set can hold.
  const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  const int64_t cores = known ? CPU_COUNT(&allowed) : NK_MAX_THREADS;
  return (uint32_t)nk_min(cores, nk_quota_cores("/proc/self/cgroup", "/sys/fs/cgroup"));
}
