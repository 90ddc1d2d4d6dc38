#ifndef SHIM_RECORD_H
#define SHIM_RECORD_H

#include "nnapi_shim/csrc/base/blob.h"

typedef struct {
  shim_digest id;
  shim_digest checksum;  // What the digest of the bytes should be.
  shim_blob* bytes;
} shim_record;

#endif
