#include "delegate/tensors.h"

#include <stdlib.h>
#include <string.h>

bool tensor_has_shape(const TfLiteTensor* tensor, const shim_shape* shape) {
  return tensor->dims != NULL && tensor->dims->size == shape->rank &&
         memcmp(tensor->dims->data, shape->sizes, shape->rank * sizeof(int32_t)) == 0;
}

void tensor_make_dynamic(TfLiteTensor* tensor) {
  if (tensor->allocation == HOST_ALLOCATION_DYNAMIC) return;
  if (tensor->allocation != HOST_ALLOCATION_PREPARED) tensor->data = NULL;
  tensor->allocation = HOST_ALLOCATION_DYNAMIC;
}

bool shape_is_empty(const shim_shape* shape) {
  for (int32_t axis = 0; axis < shape->rank; axis++) {
    if (shape->sizes[axis] == 0) return true;
  }
  return false;
}

bool tensor_resize(TfLiteContext* context, TfLiteTensor* tensor, const shim_shape* shape) {
  const bool is_on_heap = tensor->allocation == HOST_ALLOCATION_DYNAMIC ||
                          tensor->allocation == HOST_ALLOCATION_PREPARED;
  const bool lacks_memory = is_on_heap && tensor->data == NULL && !shape_is_empty(shape);
  if (!lacks_memory && tensor_has_shape(tensor, shape)) return true;
  TfLiteIntArray* dims = malloc(sizeof *dims + shape->rank * sizeof(int32_t));
  if (dims == NULL) return false;
  dims->size = shape->rank;
  memcpy(dims->data, shape->sizes, shape->rank * sizeof(int32_t));
  return context->ResizeTensor(context, tensor, dims) == HOST_OK;
}

bool tensor_prepare_as(TfLiteContext* context, TfLiteTensor* tensor, const shim_shape* shape,
                       const void* value, size_t bytes) {
  tensor_make_dynamic(tensor);
  tensor->allocation = HOST_ALLOCATION_PREPARED;
  if (!tensor_resize(context, tensor, shape) || tensor->data == NULL) return false;
  memcpy(tensor->data, value, bytes);
  return true;
}

bool tensor_is_prepared_as(const TfLiteTensor* tensor, const void* value, size_t bytes) {
  return tensor->allocation == HOST_ALLOCATION_PREPARED && tensor->data != NULL &&
         tensor->bytes == bytes && memcmp(tensor->data, value, bytes) == 0;
}

void tensor_free_if_empty(TfLiteTensor* tensor) {
  if (tensor->allocation != HOST_ALLOCATION_DYNAMIC || tensor->bytes > 0) return;
  free(tensor->data);
  tensor->data = NULL;
}
