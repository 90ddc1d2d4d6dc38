// One interpreter's model, and what is stored for it: which nodes we claim, and their programs.
//
// The file is named by the constants alone, so that other options and shapes share its weights.
// The ids of its records cover everything else.
#ifndef DELEGATE_STORED_MODEL_H
#define DELEGATE_STORED_MODEL_H

#include "delegate/bridge.h"
#include "delegate/constants.h"
#include "delegate/options.h"

typedef struct stored_model {
  _Atomic size_t references;
  struct stored_model* next;  // For the plugin's use.
  host_identity host;
  snapshot* graphs;
  model_constants constants;
  shim_store* store;
  bool is_in_memory;
  shim_digest id;
  bool is_write_only;

  // The claims of all subgraphs are one record, since each builds on those before.
  bool is_warm;  // They come from the store.
  shim_digest claims_id;
  char* claims;
  size_t claims_size, next_claim;
  int32_t subgraph;      // That is being offered.
  bool has_claim;        // For that subgraph.
  delegate_claim claim;  // It points into `claims`.
  shim_digest claim_id;
  void* recalled[];  // By subgraph: Python's view of a stored claim, once that was needed.
} stored_model;

// While the host offers its first subgraph. It has one reference. NULL if nothing can be stored.
stored_model* stored_model_open(TfLiteContext* context, const host_identity* host,
                                const delegate_options* options);
stored_model* stored_model_retain(stored_model* self);
void stored_model_release(stored_model* self);  // Accepts NULL.

// Moves on to a later subgraph, and to its claim if the model is warm. False if it has none such,
// as when the host that stored the claims skipped other subgraphs than this one does.
bool stored_model_advance(stored_model* self, TfLiteContext* context);

// Gives that subgraph its claim.
void stored_model_note(stored_model* self, const delegate_claim* claim);

// Once each subgraph that the host offers has one.
void stored_model_store_claims(const stored_model* self);

#endif
