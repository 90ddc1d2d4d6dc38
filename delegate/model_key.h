// Digests of all that Python reads of a model, so that whatever would be compiled otherwise misses.
#ifndef DELEGATE_MODEL_KEY_H
#define DELEGATE_MODEL_KEY_H

#include "delegate/snapshot.h"
#include "nnapi_shim/csrc/api/stored_compilation.h"

// Each once, however many tensors share it. `spans` is for the caller to free, and NULL if memory
// runs out.
shim_spans find_constants(const snapshot* model);

// Adds the subgraphs, their settings and the host, but of each constant only which one it is.
void digest_graphs(shim_digest* digest, const snapshot* model, const shim_spans* constants,
                   const host_identity* host);

// NULL counts as empty.
void digest_text(shim_digest* digest, const char* text);

#endif
