// Reading and changing the shapes of the host's tensors.
#ifndef DELEGATE_TENSORS_H
#define DELEGATE_TENSORS_H

#include "delegate/bridge.h"

// NNAPI has no tensor of rank 0.
static inline shim_shape binding_operand_shape(const delegate_binding* binding) {
  return binding->shape.rank == 0 ? (shim_shape){1, {1}} : binding->shape;
}

bool shape_is_empty(const shim_shape* shape);
bool tensor_has_shape(const TfLiteTensor* tensor, const shim_shape* shape);

// Takes the tensor out of the host's arena, so that it can be resized while the graph runs.
void tensor_make_dynamic(TfLiteTensor* tensor);

// Allocates nothing if the tensor has this shape already.
bool tensor_resize(TfLiteContext* context, TfLiteTensor* tensor, const shim_shape* shape);

// Gives the tensor its value now, for later nodes to read while they are prepared.
bool tensor_prepare_as(TfLiteContext* context, TfLiteTensor* tensor, const shim_shape* shape,
                       const void* value, size_t bytes);
bool tensor_is_prepared_as(const TfLiteTensor* tensor, const void* value, size_t bytes);

// The hosts' Python wrappers refuse to read an empty tensor that has memory. Call this in no other
// host, which may have an allocator of its own.
void tensor_free_if_empty(TfLiteTensor* tensor);

#endif
