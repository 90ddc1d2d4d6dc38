// Digests of all that Python reads of a model, so that whatever would be compiled otherwise misses.
// They are taken while the host offers a subgraph.
#ifndef DELEGATE_MODEL_KEY_H
#define DELEGATE_MODEL_KEY_H

#include "delegate/constants.h"

// Adds the subgraphs, their settings and the host, but of each constant only which one it is.
void digest_graphs(shim_digest* digest, const snapshot* model, const model_constants* constants,
                   const host_identity* host);

// Adds how the host would cut up these nodes of a subgraph, and which results it would want. That
// depends on what it does not show: the subgraph's outputs, and the interpreter's options.
void digest_partitions(shim_digest* digest, const snapshot* model, int32_t subgraph,
                       const TfLiteIntArray* nodes);

// NULL counts as empty.
void digest_text(shim_digest* digest, const char* text);

#endif
