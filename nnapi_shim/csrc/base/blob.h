// Reference-counted, aligned bytes: the constants and packed weights that plans share.
#ifndef SHIM_BLOB_H
#define SHIM_BLOB_H

#include <stdbool.h>
#include <stddef.h>

#include "nnapi_shim/csrc/base/digest.h"

typedef struct shim_blob shim_blob;

// Zero-filled, with one reference. NULL when memory runs out.
shim_blob* shim_blob_create(size_t size);
// The caller's bytes, which need no alignment, and which it must keep while a plan reads them.
shim_blob* shim_blob_borrow(const void* data, size_t size);
// Read-only bytes of a file, from a multiple of the page size. NULL if they cannot be mapped.
shim_blob* shim_blob_map(int file, size_t offset, size_t size);
// Part of another blob, which it retains.
shim_blob* shim_blob_slice(shim_blob* whole, size_t offset, size_t size);
shim_blob* shim_blob_copy(const void* data, size_t size);
bool shim_blob_is_borrowed(const shim_blob* blob);
// Taken only once, so the bytes must be final.
shim_digest shim_blob_digest(shim_blob* blob);
void* shim_blob_data(shim_blob* blob);
size_t shim_blob_size(const shim_blob* blob);
bool shim_blob_is_shared(const shim_blob* blob);  // By more than its maker and one user.
void shim_blob_retain(shim_blob* blob);
void shim_blob_release(shim_blob* blob);  // Accepts NULL.

// Something made from a blob's bytes, such as their copy on the GPU, and released with the blob.
typedef struct shim_blob_companion {
  void (*release)(struct shim_blob_companion* companion);
} shim_blob_companion;

// Holds NULL at first. Those who use it bring their own lock.
shim_blob_companion** shim_blob_companion_slot(shim_blob* blob);

#endif
