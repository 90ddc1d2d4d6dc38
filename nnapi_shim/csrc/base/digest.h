// A 128-bit hash that keeps up with memory. It tells contents apart, but resists no forger.
#ifndef SHIM_DIGEST_H
#define SHIM_DIGEST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Starts as zeros.
typedef struct {
  uint64_t words[2];
} shim_digest;

// The size counts too, so pieces do not run into each other.
void shim_digest_add(shim_digest* digest, const void* data, size_t size);

static inline bool shim_digest_equals(shim_digest a, shim_digest b) {
  return a.words[0] == b.words[0] && a.words[1] == b.words[1];
}

#endif
