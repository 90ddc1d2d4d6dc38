#include "nnapi_shim/csrc/base/blob.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "nnapi_shim/csrc/base/ref.h"

struct shim_blob {
  atomic_size_t references;
  size_t size;
  shim_blob_companion* companion;
  enum { OWNED, BORROWED, MAPPED } kind;
  shim_blob* whole;            // Of a slice.
  _Atomic uint64_t digest[2];  // 0 until it is taken.
  char* data;
  char storage[];
};

enum { HUGE_PAGE = 2 << 20 };

// Huge pages spare a large blob most misses of the TLB, and spread it evenly over the cache's sets.
static size_t alignment(size_t size) { return size >= HUGE_PAGE ? HUGE_PAGE : SHIM_ALIGNMENT; }

shim_blob* shim_blob_create(size_t size) {
  if (size > PTRDIFF_MAX / 2) return NULL;
  // calloc, aligned by hand, leaves the pages of a large blob untouched until they are used.
  shim_blob* blob = calloc(1, sizeof *blob + size + alignment(size));
  if (blob == NULL) return NULL;
  atomic_init(&blob->references, 1);
  blob->size = size;
  blob->data = blob->storage + -(uintptr_t)blob->storage % alignment(size);
  if (size >= HUGE_PAGE) madvise(blob->data, size - size % HUGE_PAGE, MADV_HUGEPAGE);
  return blob;
}

shim_blob* shim_blob_borrow(const void* data, size_t size) {
  shim_blob* blob = shim_blob_create(0);
  if (blob == NULL) return NULL;
  blob->size = size;
  blob->kind = BORROWED;
  blob->data = (char*)data;
  return blob;
}

shim_blob* shim_blob_map(int file, size_t offset, size_t size) {
  void* data = mmap(NULL, size, PROT_READ, MAP_SHARED, file, offset);
  if (data == MAP_FAILED) return NULL;
  shim_blob* blob = shim_blob_borrow(data, size);
  if (blob != NULL) {
    blob->kind = MAPPED;
  } else {
    munmap(data, size);
  }
  return blob;
}

shim_blob* shim_blob_slice(shim_blob* whole, size_t offset, size_t size) {
  shim_blob* blob = shim_blob_borrow(whole->data + offset, size);
  if (blob == NULL) return NULL;
  blob->kind = OWNED;
  shim_blob_retain(blob->whole = whole);
  return blob;
}

shim_blob* shim_blob_copy(const void* data, size_t size) {
  shim_blob* blob = shim_blob_create(size);
  if (blob != NULL && size > 0) memcpy(blob->data, data, size);
  return blob;
}

bool shim_blob_is_borrowed(const shim_blob* blob) { return blob->kind == BORROWED; }

shim_digest shim_blob_digest(shim_blob* blob) {
  shim_digest digest = {{blob->digest[0], blob->digest[1]}};
  if (digest.words[0] != 0 && digest.words[1] != 0) return digest;
  digest = (shim_digest){0};
  shim_digest_add(&digest, blob->data, blob->size);
  blob->digest[0] = digest.words[0];
  blob->digest[1] = digest.words[1];
  return digest;
}

void* shim_blob_data(shim_blob* blob) { return blob->data; }

size_t shim_blob_size(const shim_blob* blob) { return blob->size; }

bool shim_blob_is_shared(const shim_blob* blob) { return blob->references > 2; }

void shim_blob_retain(shim_blob* blob) { atomic_fetch_add(&blob->references, 1); }

void shim_blob_release(shim_blob* blob) {
  if (blob == NULL || atomic_fetch_sub(&blob->references, 1) > 1) return;
  if (blob->companion != NULL) blob->companion->release(blob->companion);
  if (blob->kind == MAPPED) munmap(blob->data, blob->size);
  shim_blob_release(blob->whole);
  free(blob);
}

shim_blob_companion** shim_blob_companion_slot(shim_blob* blob) { return &blob->companion; }
