#include "nnapi_shim/csrc/private.h"

#define ADDRESS_OF(function) function,

const shim_private* nnapi_shim_private(void) {
  static const shim_private table = {SHIM_PRIVATE_FUNCTIONS(ADDRESS_OF)};
  return &table;
}
