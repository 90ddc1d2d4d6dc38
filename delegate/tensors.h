// Reading and changing the shapes of the host's tensors.
#ifndef DELEGATE_TENSORS_H
#define DELEGATE_TENSORS_H

#include "delegate/host.h"
#include "nnapi_shim/csrc/bridge/client_calls.h"

bool tensor_has_shape(const TfLiteTensor* tensor, const shim_shape* shape);

// Takes the tensor out of the host's arena, so that it can be resized while the graph runs.
void tensor_make_dynamic(TfLiteTensor* tensor);

// Allocates nothing if the tensor has this shape already.
bool tensor_resize(TfLiteContext* context, TfLiteTensor* tensor, const shim_shape* shape);

// The hosts' Python wrappers refuse to read an empty tensor that has memory. Call this in no other
// host, which may have an allocator of its own.
void tensor_free_if_empty(TfLiteTensor* tensor);

#endif
