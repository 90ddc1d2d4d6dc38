// A copy of an interpreter's subgraphs from before any was delegated. The host shows its nodes only
// while it offers them, and Python may be needed much later.
#ifndef DELEGATE_SNAPSHOT_H
#define DELEGATE_SNAPSHOT_H

#include "delegate/host.h"

// It reads like the host's own, as far as Python does. It points to what the host never changes:
// constants, scales, options and the nodes' lists of tensors.
typedef struct {
  host_subgraph members;  // Not consistent if the host's inputs and outputs could not be read.
  TfLiteContext* original;
  TfLiteIntArray* plan;  // Counts from 0, as nothing has been replaced.
  TfLiteNode* nodes;
  TfLiteRegistration* registrations;
  void* storage;  // Of the arrays that the tensors and `members` point to.
} subgraph_copy;

typedef struct {
  TfLiteContext* offered;  // The host's latest, through which alone the others can be opened.
  int32_t count;
  subgraph_copy subgraphs[];
} snapshot;

// While the host offers `context`. NULL if it has delegated some nodes, or memory runs out.
snapshot* snapshot_take(TfLiteContext* context, int32_t subgraph_count);
void snapshot_free(snapshot* self);  // Accepts NULL.

#endif
