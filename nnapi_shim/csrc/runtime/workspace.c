#include "nnapi_shim/csrc/runtime/workspace.h"

#include <stdatomic.h>
#include <stdlib.h>

// Runs beyond this many at once allocate and free their own.
enum { KEPT_WORKSPACES = 64 };

struct shim_workspaces {
  shim_blob* _Atomic idle[KEPT_WORKSPACES];
};

shim_workspaces* shim_workspaces_create(void) { return calloc(1, sizeof(shim_workspaces)); }

void shim_workspaces_free(shim_workspaces* workspaces) {
  if (workspaces == NULL) return;
  for (int i = 0; i < KEPT_WORKSPACES; i++) shim_blob_release(workspaces->idle[i]);
  free(workspaces);
}

shim_blob* shim_workspace_borrow(shim_workspaces* workspaces, size_t size) {
  for (int i = 0; i < KEPT_WORKSPACES; i++) {
    if (atomic_load_explicit(&workspaces->idle[i], memory_order_relaxed) == NULL) continue;
    shim_blob* workspace = atomic_exchange(&workspaces->idle[i], NULL);
    if (workspace != NULL && shim_blob_size(workspace) >= size) return workspace;
    shim_blob_release(workspace);
  }
  return shim_blob_create(size);
}

void shim_workspace_return(shim_workspaces* workspaces, shim_blob* workspace) {
  for (int i = 0; i < KEPT_WORKSPACES; i++) {
    shim_blob* empty = NULL;
    if (atomic_compare_exchange_strong(&workspaces->idle[i], &empty, workspace)) return;
  }
  shim_blob_release(workspace);
}
