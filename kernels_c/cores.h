// How many threads are worth running.
#ifndef NK_CORES_H
#define NK_CORES_H

#include <stdint.h>

// The cores this thread may use: its affinity mask, within its cgroup's quota.
uint32_t nk_usable_cores(void);

// The quota, in cores and rounded up, of the groups that the file `membership` lists under the
// cgroup file system at `root`. It is at most NK_MAX_THREADS.
uint32_t nk_quota_cores(const char* membership, const char* root);

#endif
