// Memory that runs borrow, so that only the first of them allocates. It takes no lock, which
// makes it safe across fork.
#ifndef SHIM_WORKSPACE_H
#define SHIM_WORKSPACE_H

#include "nnapi_shim/csrc/base/blob.h"

typedef struct shim_workspaces shim_workspaces;

shim_workspaces* shim_workspaces_create(void);  // NULL when memory runs out.
void shim_workspaces_free(shim_workspaces* workspaces);

// At least `size` bytes with any contents, or NULL when memory runs out.
shim_blob* shim_workspace_borrow(shim_workspaces* workspaces, size_t size);
void shim_workspace_return(shim_workspaces* workspaces, shim_blob* workspace);

#endif
