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

bool tensor_resize(TfLiteContext* context, TfLiteTensor* tensor, const shim_shape* shape) {
  const bool lacks_memory = tensor->allocation == HOST_ALLOCATION_DYNAMIC && tensor->data == NULL;
  if (!lacks_memory && tensor_has_shape(tensor, shape)) return true;
  TfLiteIntArray* dims = malloc(sizeof *dims + shape->rank * sizeof(int32_t));
  if (dims == NULL) return false;
  dims->size = shape->rank;
  memcpy(dims->data, shape->sizes, shape->rank * sizeof(int32_t));
  return context->ResizeTensor(context, tensor, dims) == HOST_OK;
}
