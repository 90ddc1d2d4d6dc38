// The constants of a model, each once however many tensors share it, and their digests.
#ifndef DELEGATE_CONSTANTS_H
#define DELEGATE_CONSTANTS_H

#include "delegate/snapshot.h"
#include "nnapi_shim/csrc/bridge/stored_compilation.h"

typedef struct {
  shim_spans places;
  shim_digest* digests;  // Of the bytes, or else of the place.
  bool* is_by_place;
  uint64_t hashed_bytes;
} model_constants;

// `self` starts zeroed. Call constants_free whether or not this succeeds. A huge look-up table is
// mostly never read, so for digests that stay `in_process` its address stands for it.
bool constants_read(model_constants* self, const snapshot* model, bool in_process);
void constants_free(model_constants* self);

// Its position among them, or -1 if the tensor is none.
int64_t constants_number(const model_constants* self, const TfLiteTensor* tensor);

// Whether those that these nodes read still have their digests. A host lets its user write to them.
bool constants_are_unchanged(const model_constants* self, const subgraph_copy* subgraph,
                             const TfLiteIntArray* nodes);

#endif
