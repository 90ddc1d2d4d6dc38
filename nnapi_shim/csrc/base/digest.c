#include "nnapi_shim/csrc/base/digest.h"

#include <string.h>

enum { LANES = 4, BLOCK_BYTES = LANES * 2 * sizeof(uint64_t) };

// Digits of pi, and for the last an odd number near 2^64 over the golden ratio.
#define LEFT_MASK UINT64_C(0x243f6a8885a308d3)
#define RIGHT_MASK UINT64_C(0xa4093822299f31d0)
#define MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

// One-to-one in `state`, so that no amount of later data wears a difference away.
static inline uint64_t absorb(uint64_t state, uint64_t left, uint64_t right) {
  const __uint128_t product = (__uint128_t)(left ^ LEFT_MASK) * (right ^ RIGHT_MASK);
  state = (state + ((uint64_t)product ^ (uint64_t)(product >> 64))) * MULTIPLIER;
  return state << 29 | state >> 35;
}

static inline void absorb_block(uint64_t lanes[LANES], const char* block) {
#pragma GCC unroll 4
  for (int i = 0; i < LANES; i++) {
    uint64_t words[2];
    memcpy(words, block + i * sizeof words, sizeof words);
    lanes[i] = absorb(lanes[i], words[0], words[1]);
  }
}

void shim_digest_add(shim_digest* digest, const void* data, size_t size) {
  uint64_t lanes[LANES] = {digest->words[0], digest->words[1], ~digest->words[0], size};
  const char* next = data;
  for (; size >= BLOCK_BYTES; size -= BLOCK_BYTES, next += BLOCK_BYTES) {
    __builtin_prefetch(next + 2048);  // The hardware's stops at the end of a page.
    absorb_block(lanes, next);
  }
  char rest[BLOCK_BYTES] = {0};
  if (size > 0) memcpy(rest, next, size);
  absorb_block(lanes, rest);
  digest->words[0] = absorb(absorb(0, lanes[0], lanes[1]), lanes[2], lanes[3]);
  digest->words[1] = absorb(absorb(1, lanes[3], lanes[0]), lanes[1], lanes[2]);
}
