// NNAPI's extension mechanism. The only extension is our own; extension.h has its codes.
#ifndef SHIM_EXTENSION_CALLS_H
#define SHIM_EXTENSION_CALLS_H

#include "nnapi_shim/csrc/api/extension.h"

// The attributes that a compilation or an execution has been given; NULL for none.
typedef struct shim_attributes shim_attributes;

void shim_attributes_free(shim_attributes* attributes);

#endif
