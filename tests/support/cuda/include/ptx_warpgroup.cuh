// The twin of kernels/ptx_warpgroup.cuh, which reads descriptors by PTX's rules.
//
// A product reaches its sums only when it is awaited, and its operands must not change meanwhile.
#pragma once

#include <ptx_matrix.cuh>

struct pending_product {
  sum_type* sums;
  uint64_t a, b;
  uint32_t checksum;
  int group;
};

struct product_queue {
  pending_product products[32];
  int count, groups;
  bool has_begun;
};

INLINE product_queue* own_products(void) {
  static product_queue queues[8][THREADS];  // The blocks of a cluster run together.
  return &queues[blockIdx.x % 8][threadIdx.x];
}

INLINE uint32_t matrix_address(const void* shared) { return (const char*)shared - shared_memory(); }

enum { LINE_ELEMENTS = 32 / sizeof(ELEMENT_TYPE) };

static void read_line(ELEMENT_TYPE line[LINE_ELEMENTS], uint64_t descriptor, uint32_t number) {
  const uint32_t start = (descriptor & 0x3fff) * 16, stride = (descriptor >> 32 & 0x3fff) * 16;
  const uint32_t mode = descriptor >> 62, span = 256 >> mode;
  if (mode == 0 || descriptor & 0x3fffc000c000c000) emulator_fail("a descriptor is not emulated");
  if (start % (8 * span) + 32 > span || stride % (8 * span))
    emulator_fail("a matrix does not begin where the swizzle's pattern does");
  for (uint32_t unit = 0; unit < 2; unit++) {
    const uint32_t address = start + number / 8 * stride + number % 8 * span + 16 * unit;
    const uint32_t swizzled = address ^ (address >> 7) % (span / 16) * 16;
    __builtin_memcpy((char*)line + 16 * unit, shared_memory() + swizzled, 16);
  }
}

static sum_type added(sum_type sum, const ELEMENT_TYPE* x, const ELEMENT_TYPE* w) {
  double dot = 0;
  for (int k = 0; k < LINE_ELEMENTS; k++)
    dot += FLOATS ? (double)half_to_float(x[k]) * half_to_float(w[k]) : x[k] * w[k];
  return FLOATS ? sum + dot : sum + (sum_type)dot;
}

// Adds this thread's part of a product to `sums`, unless that is null. Gives a hash of what it
// read.
static uint32_t multiply_lines(sum_type* sums, uint64_t a, uint64_t b) {
  const uint32_t row = threadIdx.x / WARP % 4 * 16 + threadIdx.x % WARP / 4;
  uint32_t checksum = 0;
  ELEMENT_TYPE x[2][LINE_ELEMENTS], w[LINE_ELEMENTS];
  for (int r = 0; r < 2; r++) read_line(x[r], a, row + 8 * r);
  for (int i = 0; i < WARP_COLUMNS / 2; i++) {
    read_line(w, b, i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2);
    for (int k = 0; k < LINE_ELEMENTS; k++)
      checksum = checksum * 31 + x[i / 2 % 2][k] + 65536u * w[k];
    if (sums) sums[i] = added(sums[i], x[i / 2 % 2], w);
  }
  return checksum;
}

INLINE void publish_operands(void) { own_copies()->has_unpublished = false; }

INLINE void begin_products(void) { own_products()->has_begun = true; }

INLINE void start_product(sum_type sums[WARP_COLUMNS / 2], uint64_t a, uint64_t b) {
  product_queue* queue = own_products();
  if (!queue->has_begun || queue->count == 32) emulator_fail("a product is out of place");
  if (own_copies()->has_unpublished) emulator_fail("a copy is multiplied before it is published");
  queue->products[queue->count++] = {sums, a, b, multiply_lines(nullptr, a, b), queue->groups};
}

INLINE void group_products(void) { own_products()->groups++, own_products()->has_begun = false; }

INLINE void AWAIT_PRODUCTS(int but) {
  product_queue* queue = own_products();
  int left = 0;
  for (int i = 0; i < queue->count; i++) {
    const pending_product product = queue->products[i];
    if (product.group >= queue->groups - but) {
      queue->products[left++] = product;
    } else if (multiply_lines(product.sums, product.a, product.b) != product.checksum) {
      emulator_fail("an operand changed while it was multiplied");
    }
  }
  queue->count = left;
}

INLINE void pin_sum(sum_type*) {}
