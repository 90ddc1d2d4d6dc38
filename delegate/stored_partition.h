// A partition of a stored model, and its programs there.
#ifndef DELEGATE_STORED_PARTITION_H
#define DELEGATE_STORED_PARTITION_H

#include "delegate/stored_model.h"

typedef struct {
  stored_model* model;
  int32_t subgraph;
  const TfLiteDelegateParams* params;
  shim_digest id;     // Of each of its programs.
  const char* notes;  // Of its claim, if Python has not made that.
} stored_partition;

// Of the subgraph that is being claimed. It retains the model, and `params` must outlive it.
stored_partition stored_partition_of(stored_model* model, const TfLiteDelegateParams* params);

// Does nothing unless the program runs without Python.
void stored_partition_add(const stored_partition* self, const delegate_program* program);

// A program that fits the inputs, for program_free, or NULL.
delegate_program* stored_partition_find(const stored_partition* self, const TfLiteContext* context);

// That the inputs' present shapes fail, but only if they are run: see delegate_failure.
void stored_partition_note_waiting(const stored_partition* self, const TfLiteContext* context);
bool stored_partition_can_wait(const stored_partition* self, const TfLiteContext* context);

#endif
