// Digests of all that Python reads of a model, so that whatever would be compiled otherwise misses.
#ifndef DELEGATE_MODEL_KEY_H
#define DELEGATE_MODEL_KEY_H

#include "delegate/constants.h"

// Adds the subgraphs, their settings and the host, but of each constant only which one it is.
void digest_graphs(shim_digest* digest, const snapshot* model, const model_constants* constants,
                   const host_identity* host);

// NULL counts as empty.
void digest_text(shim_digest* digest, const char* text);

#endif
